"""A fit's predictions as SQL or ONNX, both written from one graph of operations on raw columns."""
