"""`vcweb validate`."""

from argparse import Namespace

from scheduler_core.admission.schema import Findings
from scheduler_core.errors import InputError
from scheduler_core.validation import validate
from vcweb.cli.inputs import contents, note


def run(options: Namespace) -> None:
    errors = []
    for name in options.files:
        try:
            results = {file: validate(file, data) for file, data in contents(name)}
        except InputError as error:
            results = {name: Findings([str(error)])}
        if not results:
            errors.append(f"{name} holds no manifests; name files that end in .yaml or .json")
        for file, findings in results.items():
            for warning in findings.warnings:
                note(warning)
            errors += findings.errors
            if not findings.errors:
                print(f"{file} is valid")
    if errors:
        raise InputError("\n".join(errors))
