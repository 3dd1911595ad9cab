#!/usr/bin/env bash
# Downloads SmolLM2-135M-Instruct (Apache-2.0, 271 MB) once, and prints its folder.
# HF_ENDPOINT names a mirror, and HF_HUB_OFFLINE=1 forbids the download.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

model=HuggingFaceTB/SmolLM2-135M-Instruct
folder=$cache/models/${model#*/}
part=""
trap 'rm -f "$part"' EXIT

sha256() {
    if have sha256sum; then sha256sum; else shasum -a 256; fi <"$1" | cut -d ' ' -f 1
}

# A file gets its name only after its checksum has passed, so one that exists is whole.
fetch() {
    local name=$1 checksum=$2 url=${HF_ENDPOINT:-https://huggingface.co}/$model/resolve/main/$1
    [[ ! -f $folder/$name ]] || return 0
    case ${HF_HUB_OFFLINE:-0} in
    1 | [Oo][Nn] | [Yy][Ee][Ss] | [Tt][Rr][Uu][Ee]) die "HF_HUB_OFFLINE forbids fetching $model" ;;
    esac
    echo "Downloading $name of $model into $folder" >&2
    mkdir -p "$folder"
    part=$folder/$name.$$.part
    curl --fail --location --progress-bar --connect-timeout 20 \
        --speed-limit 1 --speed-time "${HF_HUB_DOWNLOAD_TIMEOUT:-60}" --output "$part" "$url" ||
        die "could not download $url"
    [[ $(sha256 "$part") == "$checksum" ]] ||
        die "$url has the wrong checksum: it was damaged on the way, or has been replaced"
    mv "$part" "$folder/$name"
}

fetch config.json 8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a
fetch generation_config.json 87b916edaaab66b3899b9d0dd0752727dff6666686da0504d89ae0a6e055a013
fetch tokenizer.json 9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c
fetch model.safetensors 5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c
echo "$folder"
