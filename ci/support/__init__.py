"""What the commands in ci/ stand on."""
