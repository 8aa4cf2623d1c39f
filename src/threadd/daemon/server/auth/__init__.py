"""Who may call over the network: access tokens, and what each allows."""
