"""A throw-away copy of this machine's system, to install into. It takes root."""

from harness import REPO, Daemon, run

# The old root is dropped, and with it our copies of other tests' mounts, which would keep their
# daemons from ending.
BOOT = """
shared=$1 repo=$2 root=$1/root
mkdir "$root"
mount -t tmpfs -o mode=755 machine "$root"
cd "$root"
mkdir -p dev proc sys root run mnt tmp old ".$shared"
for name in bin etc lib lib64 sbin usr var; do
    if [[ -L /$name ]]; then
        cp -P "/$name" .
    elif [[ -d /$name ]]; then
        mkdir -p "$name" ".layers/$name/"{upper,work}
        mount -t overlay overlay "$name" \
            -o "lowerdir=/$name,upperdir=.layers/$name/upper,workdir=.layers/$name/work"
    fi
done
chmod 1777 tmp
mount --bind /dev dev
mount -t tmpfs tmpfs dev/shm
mount --rbind /sys sys
mount -t proc proc proc
[[ ! -d .$repo ]] || mount -t tmpfs hidden ".$repo"
mount --make-unbindable .
mount --rbind "$shared" ".$shared"
pivot_root . old
umount --lazy /old
echo booted
while sleep 1000; do :; done
"""


class Machine(Daemon):
    """It has its own processes and mounts, and the host's network. It cannot see the checkout.

    Of the host's files it changes only those under `shared`, which it has at the same path.
    """

    def __init__(self, shared):
        super().__init__(shared / "machine.log")
        self.shared = shared

    def command(self):
        return ["unshare", "--mount", "--pid", "--kill-child", "bash", "-euc", BOOT, "boot",
                self.shared, REPO]

    def ready(self):
        return "booted" in self.log()

    def enter(self, *command):
        """The command line that runs this one inside, with no environment but root's PATH."""
        namespaces = f"/proc/{self.pid}/ns"
        return ["nsenter", f"--mount={namespaces}/mnt", f"--pid={namespaces}/pid_for_children",
                "env", "-i", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
                "AWS_EC2_METADATA_DISABLED=true", "UCX_NET_DEVICES=lo", *command]

    def shell(self, script, **variables):
        """Run a bash script up to its first failure, and return all that it prints."""
        result = run(*self.enter(*(f"{name}={value}" for name, value in variables.items()),
                                 "bash", "-euo", "pipefail", "-c", f"exec 2>&1\n{script}"),
                     check=False)
        assert result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
        return result.stdout.strip()
