"""Searches for the settings at which a run is fastest. Nothing here starts a job."""
