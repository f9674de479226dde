"""The one door through which users' data come in, checked and copied."""
