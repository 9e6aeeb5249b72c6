"""Time each way of calling binid at three sizes, with its peak memory, and print it as Markdown.

A row is marked steep if ten times the size takes over twenty times as long, or over eleven times
the memory.
"""

import bench.survey
from bench.command import chosen_topics, topic_parser
from bench.harness import survey

parser = topic_parser(bench.survey, __doc__)
arguments = parser.parse_args()

for module in chosen_topics(bench.survey, arguments):
    print("| call | small | usual | ten times that | memory | then |\n" + "|---" * 6 + "|")
    for case in module.cases():
        if arguments.k in case.name:
            print(survey(case), flush=True)
