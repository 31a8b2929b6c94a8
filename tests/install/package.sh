#!/usr/bin/env bash
# usage: package.sh SOURCE_FOLDER BUILD_FOLDER TGZ|DEB
# Makes a package, unpacks it, and converts a checkpoint with what is in it.
set -euo pipefail
source_folder=$1 build_folder=$2 generator=$3
checkpoint=$source_folder/tests/fixtures/checkpoint.pt
source "$source_folder/tests/install/common.sh"

if [[ $generator == DEB ]] && ! grep -q '^set(CPACK_GENERATOR .*DEB' "$build_folder/CPackConfig.cmake"; then
  echo "skipped: CMake found no dpkg-shlibdeps, which is in dpkg-dev" && exit 77
fi

cpack --config "$build_folder/CPackConfig.cmake" -G "$generator" -B made
mkdir unpacked
if [[ $generator == DEB ]]; then
  dpkg-deb --raw-extract made/*.deb unpacked
  prefix=$work/unpacked/usr
  says 0 "libdeflate" grep ^Depends: unpacked/DEBIAN/control
  says 0 "libhdf5" grep ^Depends: unpacked/DEBIAN/control
  says 1 "" grep -E '^Depends:.*(mpi|cuda|tensorferry|-dev)' unpacked/DEBIAN/control
  says 0 "ldconfig" cat unpacked/DEBIAN/triggers
  ls "$prefix"/share/{man/man1/ferry.1.gz,zsh/vendor-completions/_ferry,doc/tensorferry/copyright}
  says 0 "Apache" cat "$prefix/share/doc/tensorferry/licenses/Highway.txt"
else
  tar -xf made/*.tar.gz -C unpacked --strip-components=1
  prefix=$work/unpacked
  ls "$prefix"/share/{man/man1/ferry.1,zsh/site-functions/_ferry,doc/tensorferry/LICENSE}
fi
says 0 "safetensors" cat "$prefix/share/bash-completion/completions/ferry"
says 0 "safetensors" cat "$prefix/share/fish/vendor_completions.d/ferry.fish"

echo "== The binaries are stripped, and look for nothing in the build tree"
find "$prefix/bin" "$prefix"/lib* -type f \( -name ferry -o -name hdf5-reader -o -name '*.so*' \) -exec readelf -dSW {} + >elf.txt
says 0 "libferry.so.1" grep NEEDED elf.txt
says 1 "" grep -F -e .symtab -e "$build_folder" elf.txt

echo "== It converts with its own library and plugins"
says 0 "\"path\":\"$prefix/lib" "$prefix/bin/ferry" plugins --json
"$prefix/bin/ferry" convert "$checkpoint" packaged.safetensors --dtype bf16
"$build_folder/bin/ferry" convert "$checkpoint" built.safetensors --dtype bf16
cmp packaged.safetensors built.safetensors
