#!/usr/bin/env bash
# Compiles the MLX plugin for a Mac and links it against MLX's macOS wheel, on any machine.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=scripts/mlx.sh
source scripts/mlx.sh

zig_version=0.17.0
install_wheel "zig-$zig_version" "ziglang==$zig_version"
install_wheel "mlx-macos-$mlx_version" "mlx-metal==$mlx_version" --platform macosx_14_0_arm64
mlx=$cache/mlx-macos-$mlx_version/mlx

out=build/mac
mkdir -p $out
export ZIG_GLOBAL_CACHE_DIR=$PWD/$out/cache ZIG_LOCAL_CACHE_DIR=$PWD/$out/cache
zig=$cache/zig-$zig_version/ziglang/zig
target=(-target aarch64-macos.14.0)

basename -s .cpp kernels/mlx/*.cpp | xargs -P "$jobs" -I {} "$zig" c++ "${target[@]}" -std=c++20 \
    -DNDEBUG -O0 -g0 -fno-sanitize=undefined -Wall -Wextra -Werror -isystem "$mlx/include" \
    -c kernels/mlx/{}.cpp -o $out/{}.o

# Zig would spend a minute building a C++ runtime, which a Mac has anyway. So the link leaves that
# to the loader, after a strict one has shown that nothing else is missing.
link() { "$zig" cc "${target[@]}" -shared $out/*.o -L"$mlx/lib" -lmlx -o $out/libtenon-mlx.dylib "$@"; }
missing=$({ link 2>&1 || true; } | sed -n 's/.*undefined symbol: //p')
[[ $missing == *__cxa_throw* ]] || die "the linker did not list what is missing"
if grep mlx <<<"$missing"; then die "MLX's macOS library lacks those symbols"; fi
link -Wl,-undefined,dynamic_lookup
