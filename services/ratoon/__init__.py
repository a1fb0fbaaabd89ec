"""What the gateway and the trainer share: settings, stores and the domain logic."""
