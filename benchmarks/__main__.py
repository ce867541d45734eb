"""The headline: both tables of effective samples a second, and their joint mean."""

from . import jobs, ratios
from .mixed import comparison as mixed
from .speed import comparison as speed


def main():
    options = jobs.parser(__doc__).parse_args()
    flags = ["--smoke"] * options.smoke + ["--resume"] * (not options.again)
    found = speed.main(flags) + mixed.main(flags)
    print("### All workloads", ratios.summary(found), sep="\n\n")


main()
