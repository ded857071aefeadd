"""Compute a data directory's features, and store them as Kaldi archives with their statistics (stage 3)."""

from pathlib import Path

from seldkit.bin.parser import Parser
from seldkit.compute.startup import import_torch
from seldkit.corpus.compatibility import features_for
from seldkit.corpus.datadir import DataDir
from seldkit.corpus.dump import Dump
from seldkit.inference.systems import read_system


def main(argv: list[str]) -> None:
    """Run `seldkit dump` with these arguments."""
    parser = Parser("dump", __doc__)
    parser.add_argument("data", type=Path, metavar="DATA_DIR")
    parser.add_argument("dump", type=Path, metavar="DUMP_DIR")
    parser.add_config()
    parser.add_jobs()
    parser.add_launcher()
    parser.add_force()
    args, overrides = parser.parse_with_overrides(argv)
    data = DataDir.read(args.data)
    config = read_system(args.conf, overrides, training=False)
    dump = Dump(data, args.dump, features_for(config.features, data.convention.array))

    def build(scratch: Path) -> None:
        import_torch()
        from seldkit.compute.parallel import jobs_on
        from seldkit.features.dumping import write_dump

        with jobs_on(args.cmd, dump.folder / "log" / "dump.log"):
            write_dump(dump, scratch, args.nj)

    dump.update(build, args.force)
