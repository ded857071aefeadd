"""Stage 5 for one model: check the set for leakage, run the network over it, and decode the outputs.

Leakage means that the model was trained or validated on recordings of the set. The result of the leakage check is
called an audit. torch is imported only when it is needed, so a set that is up to date is skipped quickly.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from seldkit.common.files import write_text
from seldkit.compute.startup import import_torch
from seldkit.config import Config, dump_config, load_config
from seldkit.config.loading import parse_overrides
from seldkit.config.plugins import source_files
from seldkit.config.schema import TRAINED_SECTIONS, DecodeOptions
from seldkit.corpus.audit import Audit, Role, sources_of_model
from seldkit.corpus.compatibility import for_array, for_protocol
from seldkit.corpus.datadir import DataDir
from seldkit.corpus.dump import FIRST_VERSION, Dump, feature_version
from seldkit.corpus.leakage import copies_of_inputs, hashes_of, shared_recordings
from seldkit.errors import UserError, short_list
from seldkit.inference.decoding import Decoding
from seldkit.inference.derived import derived_experiment
from seldkit.inference.outputs import OutputOf, Outputs
from seldkit.inference.systems import is_model, model_file, read_system, require_other_class
from seldkit.microphones import array_name
from seldkit.pretrained import model_path
from seldkit.records import ExperimentFolder, Record, Step, changed_settings, digest_of


@dataclass(frozen=True)
class TrainedModel:
    """A model file, and the config to decode it with."""

    file: Path
    config: Config
    is_experiment: bool
    """True if the user named an experiment's folder, and False for a model file.

    The training of an experiment must be up to date. For a model file, this is not checked.
    """

    @classmethod
    def find(cls, source: Path, conf: Path | None, overrides: Sequence[str], protocol: int) -> Self:
        """Find the model for `source`, which is an experiment's folder, a model file or the name of a shipped model."""
        if is_model(model_path(source)):
            return cls(model_file(source), _config_of_file(source, conf, overrides, protocol), is_experiment=False)
        folder = ExperimentFolder(source)
        return cls(folder.model, _config_of_experiment(folder, conf, overrides, protocol), is_experiment=True)

    @property
    def folder(self) -> ExperimentFolder:
        """The folder that holds the model file."""
        return ExperimentFolder(self.file.parent)


def default_role(folder: ExperimentFolder, data: DataDir) -> Role:
    """Return "train" for a data directory that the experiment was trained or validated on, and otherwise "test"."""
    record = folder.record("train")
    used = [path.resolve() for path in record.upstream_paths()] if record else []
    is_renamed_link = data.folder.resolve().name != data.name
    return "train" if data.record_path.resolve() in used and not is_renamed_link else "test"


def decode_set(
    model: TrainedModel, decoding: Decoding, dump: Dump, force: bool, gpus: int | None, launcher: str | None, jobs: int
) -> None:
    """Run stage 5 for one set. With a cluster's `launcher`, the network runs in `jobs` jobs with `gpus` GPUs each."""
    folder = decoding.folder
    data = decoding.data
    _require_own_array(model, decoding)
    dump.require_array()
    dump.step.require(dump.folder)
    step = _outputs_step(model, decoding)
    step.check_upstream()

    def open_outputs() -> OutputOf:
        from seldkit.compute.parallel import jobs_on
        from seldkit.inference.shards import decoded_in_shards

        # If only an option such as the threshold differs, the model's own folder already has these raw outputs.
        if not force and replace(step, folder=model.folder.path).is_current():
            return Outputs(model.folder, data).read
        unopened_dump = replace(dump)  # an open file cannot be sent to a cluster job, and this copy has none
        run_network = partial(_run_network, model.file, unopened_dump, model.config.decode, gpus)
        if not launcher:
            return run_network(list(data.audio))
        with jobs_on(launcher, folder.logs / f"decode.{data.name}.log", gpus or 0):
            return stack.enter_context(decoded_in_shards(run_network, dump, jobs, folder.logs))

    is_own_folder = _is_own_folder(model, folder)
    with ExitStack() as stack:
        if not is_own_folder:
            # A run.json describes only the model.pt beside it.
            members = [model.folder] if model.file == model.folder.model else []
            stack.enter_context(derived_experiment(folder, members, dump_config(model.config)))
        _audit(model, decoding, force)
        decoding.run(step, open_outputs, force)
    if is_own_folder:
        _store_decoding(folder, model.config)


def require_decoded(model: TrainedModel, decoding: Decoding) -> None:
    """Stop unless this model has been decoded with these options. The dump may have been deleted."""
    _require_own_array(model, decoding)
    decoding.require()
    record = decoding.folder.record(decoding.outputs.step)
    if not record or digest_of(model.file) not in record.inputs.get("model", {}).values():
        raise UserError(f"{decoding.folder}: holds the outputs of another model than {model.file}; run stage 5")


def find_leakage(model: Path, data: DataDir) -> Audit:
    """Return an audit that says only which of the set's recordings the model was trained or validated on."""
    from seldkit.models.storage import load_tensors

    return _find_leakage(model, load_tensors(model, "model"), data)


def _find_leakage(model: Path, stored: dict[str, Any], data: DataDir) -> Audit:
    """Do the work of `find_leakage`, given the contents of the model file."""
    from seldkit.models.storage import stored_hashes

    history = _training_history(model)
    same_array = False
    # If this model was fine-tuned, its run.json does not describe the data of the initial model.
    if history and not history[0].inputs.get("initial model"):
        same_array = ExperimentFolder(model.parent).read_run().get("arrays") == [data.convention.array]

    hashes = hashes_of(data)
    trained_on = set(shared_recordings(hashes, stored_hashes(stored, "heard"), same_array))
    validated_on = set(shared_recordings(hashes, stored_hashes(stored, "validated_on"), same_array))
    for record in history:
        trained_on.update(copies_of_inputs(record, ["training audio", "synthetic audio"], data))
        validated_on.update(copies_of_inputs(record, ["validation audio"], data))
    samples = {name: [recording.samples] for name, recording in hashes.items() if recording.samples is not None}
    return Audit(trained_on=sorted(trained_on), validated_on=sorted(validated_on), hashes=samples)


def _config_of_experiment(
    folder: ExperimentFolder, conf: Path | None, overrides: Sequence[str], protocol: int
) -> Config:
    """Return the config to decode an experiment with. Stop unless its training has finished with that config."""
    record = folder.record("train")
    if folder.run_facts.exists() and not folder.model.exists():
        raise UserError(f"{folder}: has no model; repeat the --ensemble or --decode options that made it")
    if record is None or not record.finished or not folder.model.exists():
        raise UserError(f"{folder}: training has not {'finished' if folder.path.exists() else 'started'}; run stage 4")
    config = for_protocol(read_system(conf or folder.config, overrides), protocol, folder, trained=not conf)
    config = for_array(config, record.settings.get("features.microphones") or "foa")  # training took it from the data
    if reason := changed_settings(config.defaults() | record.settings, config.dotted(*TRAINED_SECTIONS)):
        raise UserError(f"{folder}: was trained with another config, as {reason}; rerun stage 4")
    require_other_class(overrides, record.settings.get("classes", []), folder)
    return config


def _config_of_file(source: Path, conf: Path | None, overrides: Sequence[str], protocol: int) -> Config:
    """Return the config to decode a model file with."""
    import_torch()
    from seldkit.models.storage import load_tensors

    file = model_file(source)
    keys = parse_overrides(overrides)
    if conf or any(not key.startswith("decode.") for key in keys):
        raise UserError(f"{source}: with a model file, only --decode.* options are allowed")
    record = ExperimentFolder.training_of(file)
    if record and not record.finished:
        raise UserError(f"{record.folder}: training has not finished")
    if "decode.other_class" in keys:
        require_other_class(overrides, load_tensors(file, "model")["classes"], file)
    return for_protocol(read_system(file, overrides, training=False), protocol, file, trained=True)


def _is_own_folder(model: TrainedModel, folder: ExperimentFolder) -> bool:
    return folder.path.resolve() == model.folder.path.resolve()


def _require_own_array(model: TrainedModel, decoding: Decoding) -> None:
    """Stop if the results would go to the model's own folder, but the model was trained on another array format.

    In that folder, they could be mistaken for results on the format that the model was trained on.
    """
    if not _is_own_folder(model, decoding.folder):
        return
    array = decoding.data.convention.array
    trained_arrays = model.folder.read_run().get("arrays", [array])
    if array not in trained_arrays:
        raise UserError(
            f"{model.folder}: was trained on {short_list(map(array_name, trained_arrays))} audio, "
            f"and {decoding.data.folder} is {array_name(array)}; "
            "decode it into another folder, with --out or run.sh --model"
        )


def _outputs_step(model: TrainedModel, decoding: Decoding) -> Step:
    data = decoding.data
    inputs = {
        "model": [model.file],
        "audio": data.audio_files,
        "plug-in code": source_files(model.config.model),
        "feature code": source_files(model.config.features),
    }
    upstream = [data.record_path]
    if model.is_experiment:
        upstream.insert(0, model.folder.record_path("train"))
    step = decoding.outputs_step(inputs, upstream, **feature_version(model.config.features), **data.array_setting)
    return replace(step, defaults={**step.defaults, **FIRST_VERSION}, watched=data.audio_tables)


def _run_network(path: Path, dump: Dump, options: DecodeOptions, gpus: int | None, names: list[str]) -> OutputOf:
    """Load the model, and return a function from a recording's name to its output.

    An output has the shape (label frame, class, track, 3 or 4). Its classes are those of the set, not of the model.
    """
    import_torch()
    from seldkit.compute.device import choose_device
    from seldkit.inference.windows import run_on_set
    from seldkit.models.model import Model
    from seldkit.models.transfer import ClassMap

    model = Model.load(path).to(choose_device(gpus))
    class_map = ClassMap.between(model.classes, dump.data.classes)
    output_of = run_on_set(model, dump, names, options)
    return lambda name: class_map.outputs(output_of(name))


def _store_decoding(folder: ExperimentFolder, config: Config) -> None:
    """Write the decode section into config.yaml. `seldkit predict` and later runs with --tag read it there."""
    if not folder.config.exists():
        write_text(folder.config, dump_config(config))
        return
    stored = load_config(folder.config)
    if stored.decode != config.decode:
        write_text(folder.config, dump_config(replace(stored, decode=config.decode)))


def _audit(model: TrainedModel, decoding: Decoding, force: bool) -> None:
    """Write the audit of the set unless it is up to date, and stop if the set is not held out."""
    data = decoding.data

    def build(scratch: Path) -> None:
        audit = _new_audit(model.file, data)
        decoding.require_held_out(audit, model.file)  # check before writing, so that a failure leaves no folder behind
        audit.write(ExperimentFolder(scratch).audit(data.name))

    inputs = {"model": [model.file], "audio": data.audio_files, "labels": list(data.labels.values())}
    step = Step(decoding.folder.path, f"audit.{data.name}", 5, decoding.outputs.identity, inputs)
    step.run(build, what=None, force=force)
    decoding.require_held_out(Audit.read(decoding.folder, data.name), model.file)


def _new_audit(model: Path, data: DataDir) -> Audit:
    import_torch()
    from seldkit.models.storage import load_tensors
    from seldkit.models.transfer import ClassMap

    stored = load_tensors(model, "model")
    model_classes = stored["classes"]
    class_map = ClassMap.between(model_classes, data.classes)
    if not class_map.new_indices:
        raise UserError(f"{model}: has none of the classes of {data.folder}: {short_list(model_classes)}; fine-tune it")
    class_note = ""
    if model_classes != data.classes:
        class_note = str(class_map)
        print(f"{model}: {class_note}")
    return replace(
        _find_leakage(model, stored, data),
        sources=sources_of_model(model, digest_of(model)),
        class_note=class_note,
        unknown_classes=[name for index, name in enumerate(data.classes) if index not in class_map.new_indices],
    )


def _training_history(model: Path) -> list[Record]:
    """Return the record of the model's training, and then the records of the models that it was fine-tuned from."""
    history: list[Record] = []
    record = ExperimentFolder.training_of(model)
    while record and record not in history:
        history.append(record)
        initial = record.inputs.get("initial model", {})  # it has one file or none
        places = record.locate(initial)
        if not places or digest_of(places[0]) not in initial.values():
            break
        record = ExperimentFolder.training_of(Path(places[0]))
    return history
