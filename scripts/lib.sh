# shellcheck shell=bash
# What the scripts and contrib/bench/run share: packages, tools and builds.

repo=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
release_build=${S3RDMAFS_RELEASE_BUILD:-$repo/build-release}
# One optimised build is tested, measured and packaged.
release_options=(--buildtype=release --prefix=/usr
	-Ddc=enabled -Drc=enabled -Ducx=enabled -Dtests=disabled
	'-Dc_args=-fstack-protector-strong -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2'
	'-Dc_link_args=-Wl,-z,relro,-z,now')
sanitizer_options=(-Db_lundef=false)
# A sanitizer's report needs only the lines, and the rest would add a third to the compiler's time.
[[ ${CI-} != true ]] || sanitizer_options+=(-Ddebug=false -Dc_args=-g1)

say() {
	printf '\n== %s\n' "$*"
}

die() {
	printf '%s: %s\n' "$0" "$*" >&2
	exit 1
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	else
		sudo "$@"
	fi
}

# packages_of GROUP...: the packages in these groups of scripts/packages.txt.
packages_of() {
	awk -v groups=" $* " 'index(groups, " " $1 " ") { while (NF > 1) { print $NF; NF-- } }' \
		"$repo/scripts/packages.txt"
}

# install_packages GROUP...: installs what is missing of these groups.
install_packages() {
	command -v apt-get >/dev/null ||
		die "needs Debian or Ubuntu; elsewhere, install the likes of scripts/packages.txt by hand"
	install_missing "$(packages_of "$@")"
}

# install_missing PACKAGES: they are given one on each line.
install_missing() {
	local missing
	mapfile -t missing < <(comm -23 <(sort -u <<<"$1") <(installed_packages | sort -u))
	((${#missing[@]})) || return 0

	say "Installing ${missing[*]}"
	update_apt
	apt_get install --no-install-recommends "${missing[@]}"
}

# Apt's lists may be old or absent.
update_apt() {
	[[ ${apt_updated-} ]] || apt_get update
	apt_updated=true
}

installed_packages() {
	dpkg-query -W -f '${db:Status-Status} ${Package}\n' | awk '$1 == "installed" { print $2 }'
}

apt_get() {
	local log
	log=$(as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get -qy -o DPkg::Lock::Timeout=300 "$@" 2>&1) || die "apt-get $1 failed: $log"
}

have_tool() {
	[[ -x $repo/.tools/$1/bin/$1 ]] || command -v "$1" >/dev/null
}

# install_tool PROGRAM PACKAGE: as install_conda_tool, unless PROGRAM is on PATH.
install_tool() {
	have_tool "$1" || install_conda_tool "$@"
}

# install_conda_tool PROGRAM PACKAGE: installs it under .tools/PROGRAM, once.
install_conda_tool() {
	[[ -x $repo/.tools/$1/bin/$1 ]] || install_conda "$@"
}

have_libfuse() {
	[[ -e $repo/.tools/libfuse-$1/lib/libfuse3.so ]]
}

# install_libfuse VERSION PACKAGE: installs it under .tools/libfuse-VERSION, once.
install_libfuse() {
	have_libfuse "$1" || install_conda "libfuse-$1" "$2" --no-deps
}

have_torch() {
	[[ -f $repo/.tools/torch/model/model.safetensors && -x $repo/.tools/torch/bin/tensorboard ]]
}

# Installs PyTorch and the programs that go with it under .tools/torch, with a small model, once.
# TensorBoard comes from PyPI, because conda-forge's would need an older PyTorch.
install_torch() {
	local home=$repo/.tools/torch
	! have_torch || return 0
	install_conda torch pytorch-cpu python=3.12 numpy ml_dtypes safetensors huggingface_hub \
		filelock pip setuptools
	[[ -d $home ]] || return 0
	"$home/bin/python" -m pip install --quiet --root-user-action ignore tensorboard tensorboardX
	"$home/bin/hf" download --quiet --local-dir "$home/model" \
		sentence-transformers/all-MiniLM-L6-v2 model.safetensors
}

# install_conda NAME PACKAGE [MICROMAMBA_OPTION...]: puts a conda-forge package under .tools/NAME.
# Without micromamba it does nothing, and whoever wants the package says so.
install_conda() {
	command -v micromamba >/dev/null || return 0
	say "Installing $2 from conda-forge"
	rm -rf "$repo/.tools/$1"
	micromamba create --quiet --yes --root-prefix "$repo/.tools/mamba" --prefix "$repo/.tools/$1" \
		--override-channels --channel conda-forge "${@:2}"
}

# unpack DIRECTORY PACKAGE...: replaces the directory with the files of these packages.
unpack() {
	local package
	rm -rf "$1"
	mkdir -p "$1"
	(cd "$1" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${@:2}") || return
	for package in "$1"/*.deb; do
		dpkg-deb -x "$package" "$1" || return
		rm "$package"
	done
}

# Unpacks Ceph under .tools/ceph, and installs only the libraries that it needs. Installing its
# packages would add a user and enable services: its own, LVM's and a disk monitor.
unpack_ceph() {
	local home=$repo/.tools/ceph packages version
	mapfile -t packages < <(packages_of ceph)
	[[ -f $home/version ]] || update_apt
	install_missing "$(apt-cache depends --important "${packages[@]}" |
		sed -nE 's/^ *Depends: (lib.*)/\1/p')"
	version=$(dpkg-query -W -f '${Version}' librados2) # the programs fit no other
	[[ ! -f $home/version || $(<"$home/version") != "$version" ]] || return 0

	say "Unpacking Ceph $version"
	unpack "$home" "${packages[@]/%/=$version}" ||
		die "cannot download Ceph $version; upgrade librados2 if that version is gone"
	echo "$version" >"$home/version"
}

# Unpacks promtool under .tools/promtool. Installing it would start a Prometheus server.
unpack_promtool() {
	local home=$repo/.tools/promtool package=prometheus
	[[ ! -x $home/bin/promtool ]] || return 0
	say "Unpacking promtool"
	update_apt
	[[ -z $(apt-cache show promtool 2>/dev/null) ]] || package=promtool # later releases split it off
	unpack "$home" "$package"
	ln -s usr/bin "$home/bin"
}

# configure DIRECTORY [MESON_OPTION...]
configure() {
	local log again=()
	[[ ! -f $1/build.ninja ]] || again=(--reconfigure)
	log=$(meson setup "${again[@]}" "${@:2}" "$1" "$repo" 2>&1) || die "meson failed: $log"
}

# build DIRECTORY [MESON_OPTION...]
build() {
	say "Building ${1#"$repo"/}"
	configure "$@"
	# Ninja's progress lines are dropped; the compiler's messages are not.
	NINJA_STATUS='progress: ' ninja -C "$1" | sed -E '/^(progress|ninja: (Entering|no work))/d'
}

build_release() {
	build "$release_build" "${release_options[@]}"
}

need_fuse() {
	[[ -r /dev/fuse && -w /dev/fuse ]] ||
		die "cannot open /dev/fuse: load the fuse module, or give this user or container the device"
}
