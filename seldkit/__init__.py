"""Recipes and a library for sound event localization and detection. docs/python.md describes the names below.

Most of them need torch, so each is imported when it is first used. __init__.pyi shows them to editors.
"""

from importlib import import_module

__version__ = "0.4.0"

_MODULE_OF = {
    "Augmentation": "api.crops",
    "Batch": "api.crops",
    "Config": "config",
    "CropDataset": "api.crops",
    "DataDir": "corpus.datadir",
    "Events": "events",
    "Model": "models.model",
    "Recording": "api.recordings",
    "RecordingDataset": "api.recordings",
    "SeldMetric": "scoring.seld_metric",
    "Target": "targets.output_format",
    "UserError": "errors",
    "build_model": "api.training",
    "build_optimizer": "api.training",
    "decode": "api.decoding",
    "detect": "api.decoding",
    "load": "predict.loading",
    "load_config": "api.configs",
    "load_model": "api.training",
    "train": "api.training",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'seldkit' has no attribute {name!r}")
    return getattr(import_module(f"seldkit.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
