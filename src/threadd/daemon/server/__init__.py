"""Takes calls and hands them to the rules. It also runs the background jobs and the life cycle."""
