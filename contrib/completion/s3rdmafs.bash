# shellcheck shell=bash
# Completion for s3rdmafs and s3rdma-gateway. Commands, flags and options come from their --help.

# _s3rdmafs_offer WORD...: adds the words that start with $cur to the completions.
_s3rdmafs_offer() {
	local word
	for word; do
		[[ $word != "$cur"* ]] || COMPREPLY+=("$word")
	done
}

# _s3rdmafs_value LINE: completes $cur as the value that this line of the help describes, as in
# "--root DIR  ...", "attrs=on|off  ..." or "rdma=FABRIC  auto (default), off or dc".
_s3rdmafs_value() {
	local form choices
	form=$(sed -E 's/^  [^ =]+[ =]([^ ]*).*/\1/' <<<"$1")
	case $form in
	DIR) _filedir -d ;;
	FILE | PATH) _filedir ;;
	*)
		mapfile -t choices < <(
			tr '|' '\n' <<<"$form" | grep '^[a-z]'
			sed -E 's/ \([^)]*\)//g' <<<"$1" | grep -oE '([^ ]+, )+[^ ]+ or [^ ]+' |
				sed -E 's/, | or /\n/g'
		)
		_s3rdmafs_offer "${choices[@]}"
		;;
	esac
}

# _s3rdmafs_option TAIL: completes the last of a list of options. Readline will replace only TAIL,
# which is what follows the last "=" or ":".
_s3rdmafs_option() {
	local whole=$cur cur=${cur##*,} listed=${help#*Options for -o:} name names
	[[ $whole == *,* ]] || cur=${cur#-o}
	if [[ $cur == *=* ]]; then
		name=${cur%%=*} cur=${cur#*=}
		_s3rdmafs_value "$(grep -F "  $name=" <<<"$listed")"
	else
		mapfile -t names < <(sed -nE 's/^  ([a-z][a-z_0-9]*=?).*/\1/p' <<<"$listed")
		_s3rdmafs_offer "${names[@]}"
	fi
	COMPREPLY=("${COMPREPLY[@]/#/"${whole%"$cur"}"}")
	COMPREPLY=("${COMPREPLY[@]#"${whole%"$1"}"}")
	compopt -o nospace
}

# Offers the mount points of s3rdmafs. They come from the kernel's table, since looking at a mount
# whose daemon is stuck would block the shell.
_s3rdmafs_mounts() {
	local path type
	while read -r _ path type _; do
		[[ $type == fuse.s3rdmafs ]] || continue
		printf -v path %b "${path//\\/\\0}"
		printf -v path %q "$path"
		_s3rdmafs_offer "$path"
	done </proc/self/mounts
}

_s3rdmafs() {
	local cur prev words cword help commands command='' flags
	_init_completion -n =: || return
	help=$("${1/#\~/$HOME}" --help 2>/dev/null)
	mapfile -t commands < <(sed -nE 's/^ +s3rdmafs ([a-z]+) .*/\1/p' <<<"$help")
	((cword == 1)) || [[ " ${commands[*]} " != *" ${words[1]} "* ]] || command=${words[1]}

	if [[ $command == run ]] && [[ $cword -gt 2 || $cur != -* ]]; then
		if [[ ${words[2]} == -- ]]; then _command_offset 3; else _command_offset 2; fi
	elif [[ $prev == -o || $cur == -o?* ]]; then
		_s3rdmafs_option "$2"
	elif [[ $command == top && $prev =~ ^--(samples|interval|sort)$ ]]; then
		_s3rdmafs_value "$("${1/#\~/$HOME}" top --help | grep "^  $prev ")"
	elif [[ $cur == -* ]]; then
		mapfile -t flags < <(grep -E "^(Usage:)? +s3rdmafs ${command:-[^ ]*[A-Z]}" <<<"$help" |
			grep -oE -- '-[-a-z]+' | sort -u)
		((cword > 1)) || flags+=(--version)
		_s3rdmafs_offer "${flags[@]}" --help
	elif ((cword == 1)); then
		_s3rdmafs_offer "${commands[@]}"
	else
		case $command in
		status | top | umount) _s3rdmafs_mounts ;;
		recover | refresh | sync | warm) _filedir ;;
		'') _filedir -d ;;
		esac
	fi
}

_s3rdma_gateway() {
	local cur prev words cword help line flags
	_init_completion || return
	help=$("${1/#\~/$HOME}" --help 2>/dev/null)
	if [[ $prev =~ ^--[-a-z]+$ ]] && line=$(grep "^  $prev [A-Z]" <<<"$help"); then
		_s3rdmafs_value "$line"
	else
		mapfile -t flags < <(sed -nE 's/^  (--[-a-z]+).*/\1/p' <<<"$help")
		_s3rdmafs_offer "${flags[@]}"
	fi
}

complete -F _s3rdmafs s3rdmafs
complete -F _s3rdma_gateway s3rdma-gateway
