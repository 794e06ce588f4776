"""What unlimited data would determine, by exact arithmetic modulo a prime (Sedoglavic, 2002)."""
