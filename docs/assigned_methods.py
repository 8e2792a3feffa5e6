"""For the API reference: show `tidy = tidy` in `Fit` as the method that it is at run time."""

import copy
from typing import Any

import griffe


class AssignedMethods(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        module = pkg["fit"]
        fit = module["Fit"]
        for name, member in list(fit.members.items()):
            if not member.is_attribute or member.annotation or not member.value:
                continue
            if isinstance(member.value, griffe.ExprCall):  # property(function)
                member.docstring = module[str(member.value.arguments[0])].docstring
                member.value, member.labels = None, {"property"}
                continue
            method = copy.copy(module[str(member.value)].final_target)
            method.name = name
            method.parameters = griffe.Parameters(*list(method.parameters)[1:])
            fit.set_member(name, method)
