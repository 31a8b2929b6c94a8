#!/usr/bin/env bash
# usage: run.sh SOURCE_FOLDER BUILD_FOLDER LIBDIR
# Installs the project, moves the tree, and uses it as a stranger would, from copies outside the source tree.
set -euo pipefail
source_folder=$1 build_folder=$2 libdir=$3
fixtures=$source_folder/tests/fixtures

source "$source_folder/tests/install/common.sh"

# tutorial LANGUAGE [PAGE]: the first block of code in that language, by default in plugins.md.
tutorial() {
  awk -v start='```'"$1" 'on && /^```/ {exit} on; $0 == start {on = 1}' "$source_folder/docs/reference/${2:-plugins.md}"
}

cmake --install "$build_folder" --prefix "$work/first" >/dev/null
mv first moved
prefix=$work/moved
plugins=$prefix/$libdir/ferry/plugins
export PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$prefix/$libdir/pkgconfig

echo "== The moved tree has every plugin and manifest, and refers to no other tree"
says 0 "$plugins/safetensors.so" ferry plugins --json
says 0 "" diff <(ls "$build_folder/lib/ferry/plugins") <(ls "$plugins")
says 1 "" grep -rIlF -e "$source_folder/" -e "$build_folder/" -e "$work/first" "$prefix"

echo "== Building the samples"
cp -r "$source_folder/samples" .
cmake -S samples -B built >/dev/null
says 0 "=$prefix/" grep ^TensorFerry_DIR built/CMakeCache.txt
cmake --build built --parallel 2 --target slab per_layer house_rules shm share trimmed_mean stream_blocks

echo "== A format in C++ keeps a training checkpoint whole"
ferry convert -q "$fixtures/checkpoint.pt" direct.safetensors
ferry convert -q "$fixtures/checkpoint.pt" all.slab --plugin built/slab -o slab-alignment=4096
ferry convert -q all.slab through_slab.safetensors --plugin built/slab
cmp direct.safetensors through_slab.safetensors

echo "== A format in C, from a project without C++ and through pkg-config"
CXX=false cmake -S samples/vec -B built-c >/dev/null
cmake --build built-c
# shellcheck disable=SC2046
"${CC:-cc}" -std=c99 -shared samples/vec/vec.c -o vec.so $(pkg-config --cflags --libs tensorferry-plugin)
printf 'VEC1\1\0\0\0\0\0\0\0\0\0\300\77' >in.vec
ferry convert -q in.vec half.pt --dtype f16 --plugin built-c/vec.so
ferry convert -q half.pt out.vec --dtype f32 --plugin ./vec.so
cmp in.vec out.vec

echo "== A program in C, through pkg-config"
printf '#include <stdio.h>\n#include "ferry/ferry.h"\nint main(void) { puts(ferry_version()); }\n' >version.c
# shellcheck disable=SC2046,SC2086
"${CC:-cc}" version.c -o version $(pkg-config --cflags --libs tensorferry) -Wl,-rpath,"$prefix/$libdir" ${LDFLAGS:-}
says 0 "$(pkg-config --modversion tensorferry)" ./version

echo "== A project that was written for release 1.0"
cp -r "$source_folder/tests/frozen" .
cmake -S frozen/consumer -B built-1.0 >/dev/null
cmake --build built-1.0
ctest --test-dir built-1.0 --no-tests=error --output-on-failure

echo "== A planner overrides the built-in one, which gets what it leaves"
ferry convert -q "$fixtures/checkpoint.pt" by-size/
ferry convert -q "$fixtures/checkpoint.pt" by-layer/ --plugin built/per_layer
ferry convert -q "$fixtures/checkpoint.pt" left/ --plugin built/per_layer --max-shard-size 1GB
[[ $(ls by-size) == model.safetensors && $(ls left) == model.safetensors ]]
says 0 '"optimizer.state.0.exp_avg": "model-00002-of-00002' cat by-layer/model.safetensors.index.json

echo "== A policy allows and denies, from its manifest"
says 2 "'argparse.Namespace'" ferry inspect "$fixtures/namespace.pt" --strict
says 0 "args.mask" ferry inspect "$fixtures/namespace.pt" --strict --plugin built/house_rules
says 0 "embed.weight" ferry inspect "$fixtures/module.pt"
says 2 "refused" ferry inspect "$fixtures/module.pt" --plugin built/house_rules

echo "== A location puts tensors where another process reads them"
name=ferry-install-test-$$
{
  # The program keeps the memory until this side of the pipe ends.
  until grep -qs -e '^press Enter' -e '^ended' shared.txt; do sleep 0.05; done
  cp "/dev/shm/$name-$(sed -n "s|^shm:/$name-\([0-9]*\) b I64\[3\]$|\1|p" shared.txt)" b.bin
} | { built/shared_memory/share built/shared_memory/shm.so "$fixtures/small.safetensors" "$name" || echo ended; } >shared.txt
cmp b.bin <(printf '\0\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0')
[[ ! -e /dev/shm/$name-0 ]]

# floats NUMBER...: as F32 bytes.
floats() {
  local -A bytes=([0]='\0\0\0\0' [1]='\0\0\200\77' [2]='\0\0\0\100' [3]='\0\0\100\100' [4]='\0\0\200\100')
  # shellcheck disable=SC2059
  for number; do printf "${bytes[$number]}"; done
}

# model FILE [NAME SHAPE NUMBERS]...: a safetensors file of F32 tensors.
model() {
  local file=$1 header= begin=0 numbers=()
  for (( ; $# > 1; begin = 4 * ${#numbers[@]})); do
    read -ra numbers <<<"${numbers[*]} $4"
    header+=",\"$2\":{\"dtype\":\"F32\",\"shape\":[$3],\"data_offsets\":[$begin,$((4 * ${#numbers[@]}))]}"
    shift 3
  done
  { printf '\0\2\0\0\0\0\0\0%-512s' "{${header#,}}" && floats "${numbers[@]}"; } >"$file"
}

echo "== A merge method leaves out each weight's outermost values"
model first.safetensors w 3 "0 4 1"
model second.safetensors w 3 "1 3 1"
model third.safetensors w 3 "4 0 2"
ferry merge -q {first,second,third}.safetensors median.safetensors --plugin built/merge --method trimmed_mean
cmp <(tail -c 12 median.safetensors) <(floats 1 3 1)
says 2 "leaves a model" ferry merge {first,second,third}.safetensors none.safetensors --plugin built/merge \
  --method trimmed_mean --set trim=2
says 0 "the same bytes at any thread count" ferry plugins check built/merge/trimmed_mean.so

echo "== The block loader gives the same whether it or the library adds an adapter"
model wan.safetensors model.blocks.0.q.weight 2,2 "1 0 0 0" model.blocks.1.q.weight 2,2 "0 0 0 2" model.head.weight 1 3
model style.safetensors diffusion_model.blocks.0.q.lora_down.weight 1,2 "1 2" \
  diffusion_model.blocks.0.q.lora_up.weight 2,1 "1 0" diffusion_model.head.diff 1 1
built/stream_blocks/stream_blocks wan.safetensors style.safetensors:2 >folded.txt
built/stream_blocks/stream_blocks wan.safetensors style.safetensors:2 --apply >applied.txt
diff folded.txt applied.txt
diff folded.txt - <<'END'
peripheral: 4 bytes
  head.weight 5
blocks 0: 16 bytes
  blocks.0.q.weight 5
blocks 1: 16 bytes
  blocks.1.q.weight 2
END

echo "== The tutorial for a transform, as printed"
mkdir scale
(
  cd scale
  tutorial cmake transforms.md >CMakeLists.txt
  tutorial cpp transforms.md >scale.cpp
  cp ../direct.safetensors model.safetensors
  says 0 "pass  transform scale  threads" bash -ec "$(tutorial bash transforms.md)"
  says 1 "weight" ferry diff model.safetensors halved.safetensors
)

echo "== The tutorial, as printed"
mkdir idx
cd idx
tutorial cmake >CMakeLists.txt
tutorial cpp >idx.cpp
says 0 "I16" bash -ec "$(tutorial bash)"
cmp <(tail -c 4 two.safetensors) <(printf '\1\0\2\0')
[[ -f $plugins/idx.so ]]

echo "== A manifest is installed with its plugin"
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.22)
project(idx LANGUAGES C)
find_package(TensorFerry REQUIRED)
ferry_add_plugin(vec SOURCES ../samples/vec/vec.c MANIFEST manifest.json DESTINATION ${TensorFerry_PLUGIN_DIR})
enable_testing()
add_test(NAME conformance COMMAND TensorFerry::cli plugins check $<TARGET_FILE:vec>)
END
echo '{"extensions": [{"kind": "format", "name": "vec", "priority": 10, "summary": "From the manifest"}]}' >manifest.json
cmake -S . -B build-c >/dev/null
cmake --build build-c --target install
ctest --test-dir build-c --no-tests=error --output-on-failure
says 0 "From the manifest" ferry plugins

echo "== A plugin whose library is missing troubles only those who use it"
LC_ALL=C sed -i 's/libzstd\.so/libgone.so/' "$plugins/zstd.so"
ferry convert -q "$fixtures/checkpoint.pt" plain.mega
says 2 "zstd.so': libgone.so.1: cannot open shared object file" ferry convert "$fixtures/megatensors_zstd.mega" a.pt
says 2 "hint: install the system package" ferry convert "$fixtures/megatensors_zstd.mega" a.pt
