"""Quantizes the digit classifier as a script for `tf.lite` would, and runs it."""

from pathlib import Path

import numpy as np

from tensmith import lite

FOLDER = Path(__file__).parent
images = np.load(FOLDER / "digits.npz")["image"]

converter = lite.TFLiteConverter.from_saved_model(FOLDER / "digits")
converter.optimizations = [lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: ([image[None]] for image in images)
model = converter.convert()
print(converter.conversion)

classify = lite.Interpreter(model_content=model).get_signature_runner()
digits = classify(image=images)["probabilities"].argmax(1)
print("It reads:", *digits)
assert digits.tolist() == list(range(10))
