# Sourced after common.sh: MLX's wheels, and the plugin.
# shellcheck shell=bash disable=SC2034,SC2154

mlx_version=0.32.5

# install_wheel FOLDER REQUIREMENT [PIP OPTION...]: unpacks one wheel into the cache, once.
install_wheel() {
    local folder=$cache/$1 pip=$venv
    [[ ! -f $folder/complete ]] || return 0
    say "Installing into $folder: $2"
    rm -rf "$folder"
    if ! "$pip/bin/python" -m pip --version &>/dev/null; then
        # The tests' packages are not needed here, and the system's Python may have no pip.
        scripts/setup.sh venv || return
        pip=$cache/pip
        python3 -m venv "$pip" || return
    fi
    # No Python code of these wheels is imported, so their Python need not be this one, which on a
    # Mac is 3.9. An older pip checks its own version even so, unless it is told not to.
    "$pip/bin/python" -m pip install --quiet --no-deps --no-compile --only-binary :all: \
        --python-version 3.12 --ignore-requires-python \
        --target "$folder" "${@:2}" && touch "$folder/complete"
}

# Sets mlx_root to the folder of $MLX_ROOT, or else of the wheel for this machine.
find_mlx() {
    local wheel
    mlx_root=${MLX_ROOT:-}
    [[ -z $mlx_root ]] || return 0
    case $(uname -sm) in
    "Darwin arm64") wheel=mlx-metal ;;
    "Linux x86_64" | "Linux aarch64") wheel=mlx-cpu ;;
    *)
        echo "MLX has no wheel for $(uname -sm). MLX_ROOT can name a build of your own." >&2
        return 1
        ;;
    esac
    mlx_root=$cache/mlx-$mlx_version/mlx
    install_wheel "mlx-$mlx_version" "$wheel==$mlx_version"
}

# configure_with_mlx FOLDER [CMAKE OPTION...]. CMake would rather keep the MLX that it found last.
configure_with_mlx() {
    cmake -S . -B "$@" -UMLX_DIR -DMLX_ROOT="$mlx_root" --log-level=WARNING >/dev/null
    grep -q '^MLX_DIR:PATH=/' "$1/CMakeCache.txt" ||
        die "there is no MLX $mlx_version or later in $mlx_root"
}

mlx_plugin=$PWD/build/libtenon-mlx.$([[ $(uname -s) == Darwin ]] && echo dylib || echo so)
