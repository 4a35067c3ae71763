"""Everything that is wrong with one file, whether it holds manifests or a configuration."""

from scheduler_core.admission.documents import parse_documents
from scheduler_core.admission.manifests import manifests_in
from scheduler_core.admission.review import review
from scheduler_core.admission.schema import Findings
from scheduler_core.configuration import is_configuration, policy_from
from scheduler_core.errors import InputError


def validate(name: str, data: bytes) -> Findings:
    """Each finding starts with the file, the document and the field."""
    findings = Findings()
    try:
        documents = parse_documents(data)
    except InputError as error:
        return Findings([f"{name}: {error}"])
    if not any(documents):
        return Findings([f"{name}: it holds no objects; is this the right file?"])
    for number, document in enumerate(documents, 1):
        origin = f"{name}, document {number}" if len(documents) > 1 else name
        if document is None:
            continue
        if is_configuration(document):
            try:
                findings.warnings += [
                    f"{origin}: {each}" for each in policy_from([document]).warnings
                ]
            except InputError as error:
                findings.errors.append(f"{origin}: {error}")
        else:
            _review_all(origin, document, findings)
    return findings


def _review_all(origin: str, document: object, findings: Findings) -> None:
    try:
        for manifest in manifests_in(origin, document):
            found = review(manifest.document) or Findings(warnings=["its kind is not checked"])
            findings.errors += [f"{manifest}: {error}" for error in found.errors]
            findings.warnings += [f"{manifest}: {warning}" for warning in found.warnings]
    except InputError as error:
        findings.errors.append(str(error))
