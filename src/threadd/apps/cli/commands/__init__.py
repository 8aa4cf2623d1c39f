"""The commands. Each module is named after the command, or the first of the commands, in it."""
