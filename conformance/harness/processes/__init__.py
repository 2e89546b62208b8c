"""Providers in other processes."""
