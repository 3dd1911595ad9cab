// The fuzzer's calls on files.
#include "operands.hpp"
#include "steps.hpp"

#include <cstdio>

#include <fcntl.h>
#include <unistd.h>

namespace survive {
namespace {

const std::vector<const char *> paths{"a.safetensors", "b.gguf", "c.npy", "d.npz"};
const std::vector<const char *> names{"w", "x.bias", "", "\xc3\xa9\"\n", "__metadata__"};
const std::vector<const char *> keys{"note", "general.alignment", "split.count", "split.no", ""};

// Never a path outside the working folder.
const char *path(const char *usual) {
    return text(wrong() ? pick({".", "no/such.npy", "a.safetensors/b", "e.txt"}) : usual);
}

const char *name() { return text(one_in(4) ? pick(names) : names[0]); }
size_t index() { return size_t(integer(one_in(4))); }

tenon_value value(bool is_text = one_in(2)) {
    const bool is_new = held.values.empty() || !one_in(4);
    if (is_new && !is_text) {
        const tenon_dtype dtype = one_in(2) ? plain_dtype() : TENON_U32;
        const Form form{dtype, one_in(2) ? Shape{any_size()} : Shape{}};
        CALL(tenon_value_from_tensor, operand(form), out(held.values));
    } else if (is_new) {
        const Bytes letters = wrong() ? random_bytes(byte(), below(40)) : Bytes(below(300), 'a');
        CALL(tenon_value_from_text, list(letters), wrong() ? SIZE_MAX : letters.size(),
             out(held.values));
    }
    return handle(held.values.empty() || !is_new ? pick(held.values) : held.values.back());
}

void make_list() {
    Handles items(below(4), value());
    if (one_in(3))
        items.push_back(value());
    CALL(tenon_value_from_items, list(items), items.size(), out(held.values));
}

void use_value() {
    const tenon_value it = value();
    const auto capacity = pick<size_t>({400, 0, 5});
    CALL(tenon_value_describe, it, out_struct<tenon_value_info>());
    CALL(tenon_value_text, it, out<char>(capacity), capacity, out<size_t>());
    CALL(tenon_value_tensor, it, out(held.tensors));
    CALL(tenon_value_item, it, index(), out(held.values));
    if (one_in(2))
        free_value(it);
}

void open_file(const char *where) {
    const tenon_file_options how{0, uint64_t(integer(int64_t(below(7)))), uint64_t(integer(0))};
    if (one_in(2))
        CALL(tenon_file_open_with, path(where), options(how), out(held.files));
    else
        CALL(tenon_file_open, path(where), out(held.files));
}

void use_file() {
    if (held.files.empty())
        open_file(pick(paths));
    const tenon_file file = handle(held.files.empty() ? 0 : held.files.back());
    const auto capacity = pick<size_t>({64, 64, 0, 1});
    CALL(tenon_file_tensor, file, name(), backend(), out(held.tensors));
    if (one_in(2))
        return;
    CALL(tenon_file_format, file, out<tenon_format>());
    CALL(tenon_file_count, file, out<size_t>());
    CALL(tenon_file_name, file, index(), out<char>(capacity), capacity, out<size_t>());
    CALL(tenon_file_dtype, file, name(), out<tenon_dtype>());
    CALL(tenon_file_type_name, file, name(), out<char>(capacity), capacity, out<size_t>());
    CALL(tenon_file_shape, file, name(), out<int64_t>(capacity), capacity, out<size_t>());
    CALL(tenon_file_key_count, file, out<size_t>());
    CALL(tenon_file_key, file, index(), out<char>(capacity), capacity, out<size_t>());
    CALL(tenon_file_value, file, text(one_in(2) ? pick(keys) : keys[0]), out(held.values));
    if (one_in(2))
        free_file(handle(held.files));
}

void save() {
    const char *where = wrong() ? paths[3] : paths[below(3)];
    const bool is_gguf = where == paths[1], is_bare = where == paths[2] && !wrong();
    std::vector<const char *> tensor_names, value_keys;
    Handles tensors, values;
    for (size_t i = 0, count = is_bare ? 1 : pick<size_t>({1, 1, 2, 3, 0}); i < count; i++) {
        tensor_names.push_back(text(wrong() ? pick(names) : names[i]));
        tensors.push_back(modest_tensor(is_gguf && one_in(2) ? quantized_dtype() : float_dtype()));
    }
    for (size_t i = 0, count = is_bare ? 0 : pick<size_t>({0, 1, 1, 1, 2}); i < count; i++) {
        value_keys.push_back(text(wrong() ? pick(keys) : keys[i]));
        values.push_back(value(is_gguf ? one_in(3) : !wrong()));
    }
    const tenon_save_options how{0, list(value_keys), list(values), values.size()};
    if (CALL(tenon_save, path(where), enumerated(one_in(8) ? int64_t(below(5)) : 0),
             list(tensor_names), list(tensors), tensors.size(), options(how)) == TENON_OK) {
        open_file(where);
        use_file();
    }
}

// Also while it is open. These files are too small to be mapped.
void damage() {
    const char *where = pick(paths);
    const int file = input.mischief > 0 ? open(where, O_WRONLY) : -1;
    if (file < 0)
        return;
    const int64_t bytes = integer(int64_t(byte()));
    if (one_in(4))
        REQUIRE(ftruncate(file, off_t(byte())) == 0);
    else
        REQUIRE(pwrite(file, &bytes, pick<size_t>({1, 8}), off_t(byte())) > 0);
    close(file);
    if (one_in(2))
        open_file(where);
    use_file();
}

void share_unversioned() {
    void *managed = nullptr;
    const tenon_dlpack_options plain{0, 0, uint64_t(integer(one_in(8)))};
    if (CALL(tenon_dlpack_export_unversioned, any_tensor(), options(plain),
             wrong() ? nullptr : &managed) != TENON_OK)
        return;
    if (one_in(3) || CALL(tenon_dlpack_import_unversioned, wrong() ? nullptr : managed,
                          options(plain), out(held.tensors)) != TENON_OK)
        REQUIRE(CALL(tenon_dlpack_delete_unversioned, managed) == TENON_OK);
}

void save_trace() { CALL(tenon_auto_save_trace, path(pick(paths))); }

} // namespace

const Steps &file_steps() {
    static const Steps steps{save,      save,   use_file,   make_list,
                             use_value, damage, save_trace, share_unversioned};
    return steps;
}

void remove_files() {
    for (const char *where : paths)
        std::remove(where);
}

} // namespace survive
