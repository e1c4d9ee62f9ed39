"""Running one experiment, or all that a corpus allows."""

import hashlib
import importlib
import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.evaluation import pages
from rhythmsplit.evaluation.experiments import EXPERIMENTS
from rhythmsplit.evaluation.experiments.claims import CLAIMS, weigh
from rhythmsplit.evaluation.experiments.outcome import FILES, load_result, write_outcome
from rhythmsplit.evaluation.experiments.study import Study
from rhythmsplit.utils.outputs import OutputFolder
from rhythmsplit.utils.tables import write_csv

log = logging.getLogger(__name__)

COLUMNS = ("claim", "measure", "published", "ours", "against", "holds")


def run_experiment(study: Study, name: str, folder: OutputFolder, **notes: str) -> dict[str, Any]:
    module = importlib.import_module(f"{__package__}.{EXPERIMENTS[name]}")
    folder.spare([study.data, *(Path(one.path) for one in (*study.training, *study.sources))])
    folder.claim(folder.root / file for file in FILES)
    outcome = getattr(module, name.replace("-", "_"))(study)
    return write_outcome(folder, name, outcome, study.record() | notes)


def run_all(study: Study, options: object) -> list[dict[str, str]]:
    """Write each experiment's folder, and a page of claims. Returns that page's rows.

    An experiment that was finished with the same study and `options` is not run again.
    """
    study.folder.claim([study.out / "report.html", study.out / "claims.csv"])
    request = hashlib.sha256(repr((study.record(), study.config, options)).encode()).hexdigest()
    rows, links = [], []
    for name in EXPERIMENTS:
        folder = OutputFolder(study.out / name, "reproduce", study.overwrite)
        # Styles train on other lists, and their groups are not speakers.
        own = replace(study, out=folder.root, groups=((), ())) if name == "styles" else study
        try:
            result = load_result(folder.root) if folder.entry(folder.root / "report.html") else {}
            if result.get("request") != request:
                log.info("Experiment: %s", name)
                result = run_experiment(own, name, folder, request=request)
            verdicts = [weigh(claim, result) for claim in CLAIMS[name]]
            links.append(
                pages.tag("li", pages.tag("a", name, attributes=f'href="{name}/report.html"'))
            )
        except RhythmSplitError as error:
            verdicts = [{"holds": f"not run: {error}"}] * len(CLAIMS[name])
        for claim, verdict in zip(CLAIMS[name], verdicts, strict=True):
            given = {"claim": claim.text, "measure": claim.column, "published": claim.published}
            rows.append(dict.fromkeys(COLUMNS, "") | given | verdict)
    if not links:
        raise RhythmSplitError(rows[0]["holds"].removeprefix("not run: "))
    page = (
        pages.table(COLUMNS, [list(row.values()) for row in rows]),
        pages.tag(
            "p",
            "Brackets hold 95 % bootstrap intervals over sentences. A claim holds if the interval "
            "of our figure's difference from the one against it lies wholly on the claimed side. "
            "The published figures are of full-sized models on VCTK, and AutoPST's were measured "
            "from its demo page. † Could not be checked against a source. Before its training "
            f"corpus, our model had heard {study.heard_before or 'nothing'}.",
        ),
        pages.tag("ul", *links),
    )
    title = f"The papers' claims: the {study.model_name} model"
    study.folder.write(study.out / "claims.csv", partial(write_csv, rows=rows))
    study.folder.write(study.out / "report.html", lambda path: pages.write_page(path, title, *page))
    return rows
