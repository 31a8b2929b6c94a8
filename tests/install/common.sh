# Moves to an empty folder, $work, and forgets any other TensorFerry.
work=$(realpath "$(mktemp -d)")
trap 'wait; rm -rf "$work"' EXIT
trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2' ERR
cd "$work"
unset FERRY_PLUGIN_PATH LD_LIBRARY_PATH CMAKE_PREFIX_PATH DESTDIR

# says STATUS TEXT COMMAND...: the command ends with that status, and prints that text.
says() {
  local status=0 output
  output=$("${@:3}" 2>&1) || status=$?
  [[ $status == "$1" && $output == *"$2"* ]] && return
  printf 'wanted status %s and "%s" from: %s\ngot status %s and: %s\n' "$1" "$2" "${*:3}" "$status" "$output" >&2
  return 1
}
