#!/usr/bin/env bash
# Usage: bundle_library.sh LIBRARY FOLDER
# Copies a shared library and all it needs beyond glibc into FOLDER, and prints the copy's path.
# The copies get new sonames: under the usual ones, the loader would hand them to the program too.
set -euo pipefail
folder=$2
mkdir -p "$folder"

bundle() {
  local source=$1 name copy needed
  name=cudaguard-$(patchelf --print-soname "$source")
  copy=$folder/$name
  if [[ ! $copy -nt $source ]]; then
    install -m 644 "$source" "$copy"
    patchelf --set-soname "$name" "$copy"
    # shellcheck disable=SC2016
    patchelf --set-rpath '$ORIGIN' "$copy"
    for needed in $(patchelf --print-needed "$source"); do
      [[ $needed =~ ^(lib(c|m|dl|rt|pthread)\.so|ld-linux) ]] && continue
      bundle "$(ldd "$source" | awk -v name="$needed" '$1 == name { print $3 }')" >/dev/null
      patchelf --replace-needed "$needed" "cudaguard-$needed" "$copy"
    done
  fi
  echo "$copy"
}
bundle "$1"
