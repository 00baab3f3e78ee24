"""The first section of docs/scaling-out.md, as a newcomer would type it."""

import os
import re
import shlex
import subprocess
from pathlib import Path

from servers import HOST

PAGE = Path(__file__).parents[2] / "docs/scaling-out.md"


def test_from_mysql_to_a_filled_table(site):
    section = PAGE.read_text().split("\n## ")[1]
    for usual, server in [(8083, site.worker), (3306, site.mysql), (9092, site.broker),
                          (5432, site.target)]:
        section = re.sub(rf"\b{usual}\b", str(server.port), section)
    section = section.replace("localhost", HOST)
    *steps, query = re.findall(r"```sh\n(.*?)```", section, re.S)
    shown, = re.findall(r"```text\n(.*?)```", section, re.S)
    mysql = shlex.join(map(str, site.mysql.client))

    def run(script):
        return subprocess.run(
            ["bash", "-ec", f'mysql() {{ {mysql} "$@"; }}\n{script}'],
            env={**os.environ, "PGHOST": HOST, "PGPORT": str(site.target.port),
                 "PGUSER": "postgres", "no_proxy": HOST},
            check=True, stdout=subprocess.PIPE, text=True).stdout

    for step in steps:
        run(step)
    site.wait(lambda: run(query) == shown, "the table is not filled")
