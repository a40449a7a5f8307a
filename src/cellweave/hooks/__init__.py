"""What happens around a run: checks, the output folder and tracking."""
