#!/usr/bin/env bash
# Installs what is missing, and says so first. With nothing missing it is silent and offline.
#
#   scripts/setup.sh GROUP...     the groups are those of packages.txt

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

groups=" $* "
# Only there does CPack make a .deb.
[[ -f /etc/debian_version ]] || groups=${groups/ deb / }
# Valgrind's tests are for Linux.
[[ $(uname) == Linux ]] || groups=${groups/ memcheck / }
wants() { [[ $groups == *" $1 "* ]]; }

has_header() {
    local folder
    # The places that CMake searches, then the compiler's own.
    for folder in /usr /usr/local /opt/homebrew ${CMAKE_PREFIX_PATH:+${CMAKE_PREFIX_PATH//:/ }}; do
        [[ ! -f $folder/include/$1 ]] || return 0
    done
    echo "#include <$1>" | "${CXX:-c++}" -x c++ -DPCRE2_CODE_UNIT_WIDTH=8 -E - &>/dev/null
}

is_present() {
    case $1 in
    \<*) has_header "${1//[<>]/}" ;;
    /*) [[ -e $1 ]] ;;
    py:*) python3 -c "import ${1#py:}" &>/dev/null ;;
    asdf:*) compgen -G "/usr/share/common-lisp/source/*/${1#asdf:}.asd" >/dev/null ;;
    *) have "$1" ;;
    esac
}

install_system_packages() {
    local manager group probe apt dnf pacman brew package command missing="" packages=""
    for manager in apt-get dnf pacman brew none; do
        ! have $manager || break
    done
    while read -r group probe apt dnf pacman brew; do
        if ! wants "$group" || is_present "$probe"; then continue; fi
        case $manager in
        apt-get) package=$apt ;;
        dnf) package=$dnf ;;
        pacman) package=$pacman ;;
        brew) package=$brew ;;
        none) package=- ;;
        esac
        if [[ $package == - ]]; then missing+=" $probe"; else packages+=" $package"; fi
    done < <(grep '^[a-z]' scripts/packages.txt)
    [[ -z $missing ]] || die "install these by hand, then try again:$missing"
    [[ -n $packages ]] || return 0

    say "Installing with $manager:$packages"
    case $manager in
    # One unreachable source fails the update, though the others may have all that we need.
    apt-get)
        command="apt-get update -q; DEBIAN_FRONTEND=noninteractive"
        command+=" apt-get install -qy --no-install-recommends"
        ;;
    dnf) command="dnf install -y" ;;
    pacman) command="pacman -S --needed --noconfirm" ;;
    brew)
        sh -c "brew install$packages"
        return
        ;;
    esac
    as_root "$command$packages" ||
        die "the packages were not installed. Run this as root, then try again: $command$packages"
}

install_python_packages() {
    # The copy of the list is made last, so an interrupted install starts again.
    if cmp -s scripts/requirements.txt "$venv/requirements.txt" &&
        "$venv/bin/python" -c "" 2>/dev/null; then
        return
    fi
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        die "the tests need Python 3.11 or later, and python3 is $(python3 --version)"
    say "Installing into $venv: $(grep '^[a-z]' scripts/requirements.txt | xargs)"
    python3 -m venv --clear "$venv"
    "$venv/bin/python" -m pip install --quiet -r scripts/requirements.txt
    cp scripts/requirements.txt "$venv/requirements.txt"
}

install_rust_components() {
    if cargo fmt --version &>/dev/null && cargo clippy --version &>/dev/null; then return; fi
    say "Installing with rustup: rustfmt clippy"
    rustup component add rustfmt clippy
}

# Older ones run every check over the system's headers too, which takes most of their time.
install_newer_clang_tidy() {
    if have apt-cache && ! have clang-tidy-22 && apt-cache show clang-tidy-22 &>/dev/null; then
        groups=" tidy " install_system_packages
    fi
}

# install_from_conda FOLDER PACKAGE...
install_from_conda() {
    say "Installing from conda-forge into $1: ${*:2}"
    rm -rf "$1"
    micromamba create --yes --quiet --root-prefix "$cache/micromamba" --prefix "$1" \
        --override-channels --channel conda-forge "${@:2}"
    touch "$1/complete"
}

install_arm_rust() {
    if has_arm_rust; then return; fi
    say "Installing with rustup: the standard libraries for $arm_target and $mac_target"
    if have rustup && rustup target add $arm_target $mac_target; then return; fi
    if ! have micromamba; then
        skip "Rust for Arm" "neither \`rustup target add\` nor micromamba is there to install it"
        return
    fi
    say "rustup could not."
    # A standard library fits only the compiler that built it, so this is a whole toolchain.
    install_from_conda "$arm_rust" rust=1.94.0 "rust-std-$arm_target=1.94.0" "rust-std-$mac_target=1.94.0"
}

# They compile with no GPU. The doubles that go with them are for x86-64 Linux.
install_gpu_compilers() {
    [[ ! -f $gpu_compilers/complete && $(uname -sm) == "Linux x86_64" ]] || return 0
    if ! have micromamba; then
        skip "the tests with hiprtc and NVRTC" "micromamba, which installs them, is missing"
        return
    fi
    install_from_conda "$gpu_compilers" hip-runtime-amd=6.3.3 cuda-nvrtc=13.0
}

# llama-quantize and llama-tokenize, which the GGUF tests use as users do.
install_llama_tools() {
    [[ ! -f $llama_tools/complete ]] || return 0
    if ! have micromamba; then
        skip "the tests with llama.cpp's tools" "micromamba, which installs them, is missing"
        return
    fi
    install_from_conda "$llama_tools" "llama.cpp=9222=cpu*"
}

have cargo || die "Rust 1.94 or later is needed. Install it from https://rustup.rs, then try again"
install_system_packages
if wants python; then install_python_packages; fi
if wants lint; then install_rust_components; fi
if wants lint; then install_newer_clang_tidy; fi
if wants llama; then install_llama_tools; fi
if wants gpu; then install_gpu_compilers; fi
if wants cross; then install_arm_rust; fi
