"""`seldkit export`: a model as one ONNX file, which runs without Python.

The file is traced from the same features and networks that `seldkit predict` runs. Read the files in this order:

    graph.py      the whole path from audio to sources, as one torch module
    features.py   its first part, from audio to features
    stream.py     the same path for live audio, one frame at a time
    tracing.py    converting such a module to ONNX
    operators.py  the few torch functions that need a translation of our own, with complex_numbers.py
    metadata.py   what the file says about itself
    checking.py   comparing the file with torch
    writing.py    all of these steps together
"""
