#!/usr/bin/env bash
# Downloads SmolLM2-135M-Instruct (Apache-2.0, 271 MB) once, and prints its folder.
# HF_ENDPOINT names a mirror, and HF_HUB_OFFLINE=1 forbids the download.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

model=HuggingFaceTB/SmolLM2-135M-Instruct
revision=12fd25f77366fa6b3b4b768ec3050bf629380bac
folder=$cache/models/${model#*/}
attempts=5
part="" left=""
trap 'if [[ -s $part ]]; then mv "$part" "$left"; else rm -f "$part"; fi' EXIT

sha256() {
    if have sha256sum; then sha256sum; else shasum -a 256; fi <"$1" | cut -d ' ' -f 1
}

# download URL FILE CHECKSUM: carries on from what FILE holds, and retries what may pass.
download() {
    local attempt answer status why
    for ((attempt = 1; attempt <= attempts; attempt++)); do
        status=0
        answer=$(curl --fail --location --progress-bar --connect-timeout 20 --continue-at - \
            --speed-limit 1 --speed-time "${HF_HUB_DOWNLOAD_TIMEOUT:-60}" \
            --write-out '%{http_code}' --output "$2" "$1") || status=$?
        [[ ! -f $2 || $(sha256 "$2") != "$3" ]] || return 0
        why="could not download $1"
        case $status-$answer in
        0-*)
            why="$1 has the wrong checksum: it was damaged on the way, or has been replaced"
            rm -f "$2"
            ;;
        # The server can't resume, or not from there.
        33-* | *-416) rm -f "$2" ;;
        *-40[0-7] | *-410) break ;;
        *) ((attempt == attempts)) || sleep $attempt ;;
        esac
    done
    die "$why"
}

# A file gets its name only after its checksum has passed, so one that exists is whole.
fetch() {
    local name=$1 url=${HF_ENDPOINT:-https://huggingface.co}/$model/resolve/$revision/$1
    [[ ! -f $folder/$name ]] || return 0
    case ${HF_HUB_OFFLINE:-0} in
    1 | [Oo][Nn] | [Yy][Ee][Ss] | [Tt][Rr][Uu][Ee]) die "HF_HUB_OFFLINE forbids fetching $model" ;;
    esac
    echo "Downloading $name of $model into $folder" >&2
    mkdir -p "$folder"
    # What an earlier run left is claimed by renaming it, so two runs never write one file.
    part=$folder/$name.$$.part
    left=$folder/$name.part
    mv "$left" "$part" 2>/dev/null || true
    download "$url" "$part" "$2"
    mv "$part" "$folder/$name"
}

fetch config.json 8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a
fetch generation_config.json 87b916edaaab66b3899b9d0dd0752727dff6666686da0504d89ae0a6e055a013
fetch tokenizer.json 9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c
fetch model.safetensors 5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c
echo "$folder"
