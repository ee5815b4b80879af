"""The scikit-learn estimators, and their export as model.onnx."""
