"""What a request can ask for. Each task says what the model is shown, and words the answer."""
