"""The default command: train one job, or sweep."""

import itertools

from ...errors import RequestErrors
from ..help import help_text


def main(arguments: list[str]) -> int:
    own = itertools.takewhile(lambda word: word != "--", arguments)  # the rest is a script's
    if {"-h", "--help"} & set(own):
        print(help_text(), end="")
        return 0
    # Imported as late as can be, so that --help and mistakes are answered at once.
    from ...launch.request import answer_hydra_flags, read_request

    request = read_request(arguments)
    if answer_hydra_flags(request):
        return 0
    jobs, mistakes = request.checked_jobs()
    if mistakes:
        raise RequestErrors(mistakes)
    from ...launch.start import launch_one, launch_sweep

    configs = [config for _, config in jobs]
    return launch_sweep(request, configs) if request.is_sweep else launch_one(request, configs[0])
