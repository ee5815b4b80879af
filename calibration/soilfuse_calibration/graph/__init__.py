"""Arithmetic that is written once, and run by numpy or written as ONNX."""
