"""Check that audio is in the format that the user stated, and compose the error messages, notes and advice.

`sound_field` measures a recording, `formats` decides which formats fit it, and `axes` compares its directions with the
labels. For arrays other than the DCASE formats, `delays` compares the recording with the geometry.
"""

import re
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

from seldkit.corpus.axes import Agreement, best_convention
from seldkit.corpus.delays import find_geometry_fault
from seldkit.corpus.formats import (
    A_FORMAT,
    MIC,
    Mismatch,
    find_mismatch,
    has_identical_channels,
    is_free_field,
    is_horizontal,
    silent_channels,
)
from seldkit.corpus.sound_field import SoundField
from seldkit.errors import UserError, short_list
from seldkit.geometry import FOA_CHANNELS
from seldkit.io.audio import AMB_ADVICE, Audio
from seldkit.io.conventions import ARRAY_ADVICE, FUMA_ORDER, MIC_ARRAY, ORDERS, TRACKS_ADVICE, Convention
from seldkit.microphones import array_name, is_dcase_format

_TITLES = {"sn3d": "SN3D", "n3d": "N3D", "fuma": "FuMa", MIC: MIC_ARRAY}
_A_FORMAT_ADVICE = "A-format, an ambisonic microphone's raw cardioids (--array a-format)"
_LOWEST_ALIASING_HZ = 800  # gaps of 20 cm between the microphones end the usable band here
_W, _Z, _X = (FOA_CHANNELS.index(name) for name in "WZX")


class MeasuredRecording(NamedTuple):
    """One recording of a set, with what was measured on it."""

    audio: Audio
    """The file, which may be closed by now."""
    field: SoundField | None
    """Its sound field, or None unless it is FOA or MIC."""
    agreement: Agreement


def check_recording(audio: Audio) -> bool:
    """Raise a UserError if a recording is clearly not in its stated format. Print notes on smaller problems.

    Return True if the recording is horizontal ambisonics, which gives no elevations.
    """
    stated = audio.convention
    if stated is None or stated.array == "stereo":
        return False
    with audio.unencoded() if audio.is_encoded else nullcontext(audio) as unencoded:
        if not is_dcase_format(stated.array):
            if fault := find_geometry_fault(unencoded, stated.array):
                raise UserError(f"{fault}; --no-check runs it as it is")
            if audio.is_encoded and (note := _note_on_band(stated.array)):
                print(f"note: {audio.path}: {note}", file=sys.stderr)
            return False
        field = SoundField.measure(unencoded)
    try:
        check_channels(audio, stated, field)
        mismatch = find_mismatch(stated, [field])
        if mismatch:
            advice = [_advice_as_options(name, stated) for name in mismatch.formats]
            raise UserError(f"{audio.path}: {_describe_mismatch(mismatch, advice, [audio])}")
    except UserError as error:
        raise UserError(f"{error}; --no-check runs it as it is") from None
    for note in notes_on(audio, stated, field).values():
        print(f"note: {note}", file=sys.stderr)
    return is_horizontal(stated, field)


def _note_on_band(array: str) -> str | None:
    """Return a warning if the encoded audio of an array holds directions in too few frequencies."""
    from seldkit.io.encoder import accuracy  # imported late, because SciPy is slow to load

    band = accuracy(array).band
    if band and band[1] >= _LOWEST_ALIASING_HZ:
        return None
    where = f"only up to {band[1]:.0f} Hz" if band else "at no frequency"
    return (
        f"as ambisonics, the array {array_name(array)} gives reliable directions {where}, so many will be wrong; "
        "use microphones that are closer together, or train a system on GCC-PHAT"
    )


def check_channels(audio: Audio, stated: Convention, field: SoundField) -> None:
    """Raise a UserError if the channels of a recording are identical, or if one is dead (silent by a fault)."""
    if has_identical_channels(stated, field):
        raise UserError(
            f"{audio.path}: its {stated.stored_channels} channels are identical, as when one mono signal is copied to "
            "every track, so it holds no directions, and reading it as A-format or MIC (--array mic) would not help; "
            f"{_doubt_about_tracks([audio]) or 'export it again from the original recording'}"
        )
    dead = _dead_channels(stated, field)
    if not dead:
        return
    names = " and ".join(_channel_name(index, stated) for index in dead)
    verb = "is" if len(dead) == 1 else "are"
    advice = "look for a dead cable or track"
    if stated.order == FOA_CHANNELS and dead == [_X]:
        advice += f", unless this is horizontal FuMa (normalization fuma, order {FUMA_ORDER}), whose last channel is Z"
    doubt = _doubt_about_tracks([audio])
    if doubt:
        advice = f"{doubt}; if the tracks are right, {advice}"
    raise UserError(f"{audio.path}: {names} {verb} silent while the others hold sound; {advice}")


def notes_on(audio: Audio, stated: Convention, field: SoundField) -> dict[str, str]:
    """Return what the user should know about a recording that can still be used, keyed by the kind of note."""
    notes = {}
    # In a higher-order file the first four channels are FOA, but a recorder may have as many tracks by chance.
    if audio.has_unread_tracks and not stated.tracks and not audio.is_amb:
        notes["higher order"] = (
            f"{audio.path}: its {audio.stored_channels} channels are taken for higher-order ambisonics, and the first "
            f"four are read; if they are a recorder's tracks instead, {TRACKS_ADVICE}"
        )
    if is_horizontal(stated, field):
        notes["horizontal"] = (
            f"{audio.path}: Z is silent or absent, so this is horizontal ambisonics and gives no elevations"
        )
    if field.is_clipped:
        worst = int(field.clipped.argmax())
        share = f"{100 * field.clipped[worst]:.1f} % of the samples of {_channel_name(worst, stated)}"
        notes["clipped"] = f"{audio.path}: {share} are clipped, so the directions of loud sounds will be wrong"
    return notes


def find_fault_in_set(
    stated: Convention, recordings: Sequence[MeasuredRecording], settings_place: str, in_recipe: bool
) -> str | None:
    """Return an error message, with advice, if a set's recordings do not match their convention. Else return None.

    `settings_place` tells the user where to state another convention. A recipe chooses the array with an option, so
    `in_recipe` changes the advice.
    """
    by_labels = best_convention(stated, [recording.agreement for recording in recordings])
    # Horizontal recordings are allowed a wider range of power ratios, so they are judged apart from the others.
    groups: dict[bool, list[SoundField]] = {False: [], True: []}
    failing: list[tuple[Audio, Mismatch]] = []
    for audio, field, agreement in recordings:
        if field is None:
            continue
        groups[is_horizontal(stated, field)].append(field)
        # Each file is also checked alone, as `predict` checks it. If the file's own labels confirm the order of its
        # channels, the check does not doubt that order.
        mismatch = find_mismatch(stated, [field])
        if mismatch and best_convention(stated, [agreement]) == stated:
            mismatch = find_mismatch(stated, [field], order_is_known=True)
        if mismatch:
            failing.append((audio, mismatch))
    failing_names = short_list(audio.path.name for audio, _ in failing)
    files = [recording.audio for recording in recordings]

    for fields in groups.values():
        mismatch = find_mismatch(stated, fields, order_is_known=by_labels == stated) if fields else None
        if mismatch:
            advice = [_advice_as_settings(name, stated, by_labels, in_recipe) for name in mismatch.formats]
            fault = _describe_mismatch(mismatch, advice, files)
            if 0 < len(failing) < len(recordings):
                fault += f"; the set may mix formats, because only some files fail when checked alone ({failing_names})"
            return f"{fault}; state it in {settings_place}"

    if by_labels is not None and by_labels != stated:
        advice_text = _with_cautions(f"this fits: {_list_settings(by_labels)}", files)
        return f"the audio does not point where the labels do; {advice_text}; state it in {settings_place}"

    if failing:
        audio, mismatch = failing[0]
        advice = [_advice_as_settings(name, stated, None, in_recipe) for name in mismatch.formats]
        return (
            f"the set mixes formats, as these files differ from the others: {failing_names}; "
            f"in {audio.path}, {_describe_mismatch(mismatch, advice, [audio])}; "
            "a set has one convention, so convert these files or leave them out"
        )
    return None


def _dead_channels(stated: Convention, field: SoundField) -> list[int]:
    """Return the indices of the silent channels whose silence has no harmless explanation."""
    silent = silent_channels(field)
    if stated.array != "foa" or not silent:
        return silent
    # A silent Z means a horizontal recorder. Without reverberation, X or Y is silent if no source is along its axis.
    if is_free_field(field):
        return [index for index in silent if index == _W]
    return [index for index in silent if index != _Z]


def _describe_mismatch(mismatch: Mismatch, advice: list[str], files: Sequence[Audio]) -> str:
    """Return the cause of a mismatch, followed by the advice for each format that fits."""
    if not advice:
        text = "no format that seldkit knows fits, so check the channels' gains and order"
    elif len(advice) == 1:
        text = f"this fits: {advice[0]}"
    else:
        text = f"each of these fits, and only the recorder's settings can tell which: {' or '.join(advice)}"
    if MIC in mismatch.formats:  # any four omnidirectional microphones that are close together look like MIC
        text += f"; {ARRAY_ADVICE}"
    return f"{mismatch.cause}; {_with_cautions(text, files)}"


def _with_cautions(advice: str, files: Sequence[Audio]) -> str:
    """Extend advice about the format with what the user must do first: check the tracks, or rename .amb files."""
    if any(audio.is_amb for audio in files):
        advice = f"{advice}; {AMB_ADVICE}"
    # Wrong tracks can fit another format by chance, so the warning about the tracks comes first.
    doubt = _doubt_about_tracks(files)
    if doubt:
        advice = f"{doubt}; only if the tracks are right, {advice}"
    return advice


def _doubt_about_tracks(files: Sequence[Audio]) -> str:
    """Return a warning if one of the files has more tracks than were read, and otherwise an empty string."""
    for audio in files:
        if audio.has_unread_tracks and audio.convention:
            read = audio.convention.tracks or f"1 to {audio.convention.stored_channels}"
            return f"tracks {read} of {audio.stored_channels} were read and may be the wrong ones, so {TRACKS_ADVICE}"
    return ""


def _advice_as_options(format_name: str, stated: Convention) -> str:
    """Return the name of a format, with the options of `predict` that select it."""
    if format_name == A_FORMAT:
        return _A_FORMAT_ADVICE
    if format_name == MIC:
        options = "--array mic"
    elif stated.array == "foa":
        options = f"--normalization {format_name}"
    else:
        options = f"--array foa --normalization {format_name}"
    # The order is always given, because otherwise an order from a convention.yaml would stay in force.
    return f"{_TITLES[format_name]} ({options}) together with its order (--order {_likely_order(format_name, stated)})"


def _advice_as_settings(format_name: str, stated: Convention, by_labels: Convention | None, in_recipe: bool) -> str:
    """Return the name of a format, with the lines of a convention.yaml that select it."""
    if format_name == A_FORMAT:
        return _A_FORMAT_ADVICE
    title = _TITLES[format_name]
    array = "mic" if format_name == MIC else "foa"
    order = _likely_order(format_name, stated)
    if array == stated.array:
        convention = by_labels or replace(stated, order=order)
        return f"{title} ({_list_settings(replace(convention, normalization=format_name))})"
    settings = f"order: {order}" if format_name == MIC else f"order: {order}, normalization: {format_name}"
    if in_recipe:
        return f"{title} (a recipe looks for it in {array}_dev/, when run with --array {array}; {settings})"
    return f"{title} (array: {array}, {settings})"


def _likely_order(format_name: str, stated: Convention) -> str:
    """Return the order of channels that goes with a format.

    FuMa comes in the order WXYZ, and the other normalizations in the order WYZX. If the user has stated an unusual
    order, an inverted axis or a missing Z, that is kept.
    """
    if format_name == MIC:
        return ORDERS["mic"]
    if stated.array != "foa":
        return FUMA_ORDER if format_name == "fuma" else FOA_CHANNELS
    if format_name == "fuma":
        old_order, new_order = FOA_CHANNELS, FUMA_ORDER
    elif stated.normalization == "fuma":
        old_order, new_order = FUMA_ORDER, FOA_CHANNELS
    else:
        return stated.order
    signed_names = {signed[-1]: signed for signed in re.findall(r"-?\w", stated.order)}
    if list(signed_names) != [name for name in old_order if name in signed_names]:
        return stated.order
    return "".join(signed_names.get(name, "") for name in new_order)


def _list_settings(convention: Convention) -> str:
    return ", ".join(f"{key}: {value}" for key, value in convention.settings.items() if key != "array")


def _channel_name(index: int, stated: Convention) -> str:
    """Name one of our channels by its position in the file, as in "channel 4 (X)"."""
    name = ORDERS[stated.array][index]
    position = stated.order.replace("-", "").index(name)
    if stated.tracks:
        position = stated.track_indices[position]
    return f"channel {position + 1} ({name})" if stated.array == "foa" else f"channel {position + 1}"
