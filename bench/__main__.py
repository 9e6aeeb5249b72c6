"""Time every job beside its peers on one thread, and print the ratios as Markdown.

A topic is a module here with `jobs()`, which yields `Job`s, and optionally `report()`, which
prints figures other than times.
"""

import bench
from bench.command import chosen_topics, topic_parser
from bench.harness import measure

parser = topic_parser(bench, __doc__)
parser.add_argument("--only", choices=["times", "reports"], help="leave out the other kind")
arguments = parser.parse_args()

for module in chosen_topics(bench, arguments):
    if arguments.only != "reports":
        print("| job | binid | fastest peer | its time | ratio | target |\n" + "|---" * 6 + "|")
        for job in module.jobs():
            if arguments.k in job.name:
                print(measure(job), flush=True)
    if arguments.only != "times" and not arguments.k and hasattr(module, "report"):
        print()
        module.report()
