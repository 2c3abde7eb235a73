"""What tests stand on: real databases, real servers and made-up books."""
