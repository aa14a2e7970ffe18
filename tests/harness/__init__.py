"""What the tests share: saving models, driving tensmith and LiteRT, and comparing results."""
