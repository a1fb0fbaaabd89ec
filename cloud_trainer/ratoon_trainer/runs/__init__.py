"""What each kind of job does. A handler takes the stores, a claim and a progress callback, and returns the result."""
