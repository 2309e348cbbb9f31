"""Print a SAM template as JSON, as CloudFormation sees it after the language and SAM transforms.

Usage: transform.py TEMPLATE
"""

import json
import sys
from typing import Any

from cfnlint.decode import cfn_yaml
from cfnlint.template import Template
from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator


def expand_loops(path: str) -> dict[str, Any]:
    template = Template(path, cfn_yaml.load(path), ["us-east-1"])
    if errors := template.transform():
        sys.exit("\n".join(error.message for error in errors))
    plain: dict[str, Any] = json.loads(json.dumps(template.template))
    return plain


def translate(template: dict[str, Any]) -> dict[str, Any]:
    for resource in template["Resources"].values():
        if resource["Type"] == "AWS::Serverless::Function":
            # The translator accepts only packaged code.
            resource["Properties"]["CodeUri"] = "s3://bucket/code.zip"
        if resource["Type"] == "AWS::Serverless::Application":
            resource["Properties"]["Location"] = "https://bucket.invalid/template.yaml"
    # Each parameter stands for itself, or the translator would write its default into the result.
    parameters = {name: {"Ref": name} for name in template["Parameters"]}
    translated: dict[str, Any] = Translator({}, Parser()).translate(template, parameters)
    return translated


if __name__ == "__main__":
    json.dump(translate(expand_loops(sys.argv[1])), sys.stdout)
