"""The work of play.yml, for pyinfra."""

import os

from pyinfra import host
from pyinfra.operations import files, server

root = f"/tmp/{os.environ['RUN']}/{host.name}"
for name in ("bin", "conf", "data", "log", "run"):
    files.directory(path=f"{root}/{name}", mode="755")
for n in range(10):
    files.template(
        src="site.conf.j2", dest=f"{root}/conf/site{n}.conf", mode="644", inventory_hostname=host.name, item=n
    )
for n in range(5):
    files.line(path=f"{root}/env", line=f"^KEY{n}=.*", replace=f"KEY{n}=on")
for _ in range(5):
    server.shell(commands=[f"test -d {root}/bin"])
