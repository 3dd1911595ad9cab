// Files and DLPack, through the C++ binding.
#include "support.hpp"

#include <filesystem>
#include <fstream>

TEST_CASE("files") {
    const std::string path = "pair.safetensors";
    const std::string header = R"({"é":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},)"
                               R"("a":{"dtype":"I8","shape":[],"data_offsets":[2,3]}})";
    std::ofstream(path, std::ios::binary)
        << static_cast<char>(header.size()) << std::string(7, '\0') << header << "\x01\x02\xFF";

    Tensor kept;
    tenon_file handle = 0;
    {
        File opened(path);
        File file = std::move(opened);
        file = File(path);
        handle = file.handle();
        CHECK(file.names() == std::vector<std::string>{"a", "é"});
        CHECK(holds(file.tensor("a", Backend()), {}, {-1}));
        CHECK(failure([&] { file.tensor("b"); }) == Status::argument);
        kept = file.tensor("é");
    }
    CHECK(tenon_file_free(handle) == TENON_ERR_HANDLE);
    CHECK(holds(kept, {1, 2}));
    std::filesystem::remove(path);
    CHECK(failure([&] { File(path).names(); }) == Status::io);
}

TEST_CASE("saving, listing and metadata") {
    const std::string path = "saved.gguf";
    const Tensor x = arange(6).astype(DType::f32).reshape({2, 3});
    const std::string with_nul("a\0b", 3);
    save(path, {{"x", x}, {"t", x.transpose()}},
         {{"count", uint32_t{8}},
          {"name", "é"},
          {"nested", Value::list({Value::list({with_nul}), x[1]})}});

    const File file(path, {true});
    CHECK(text(file.format()) == "gguf");
    CHECK(file.dtype("t") == DType::f32);
    CHECK(file.type_name("t") == "F32");
    CHECK(file.shape("t") == Shape{3, 2});
    CHECK(holds(file.tensor("t"), {3, 2}, {0, 3, 1, 4, 2, 5}));
    CHECK(file.keys() == std::vector<std::string>{"count", "name", "nested"});
    CHECK(file.value("count").dtype() == DType::u32);
    CHECK(file.value("count").number<int>() == 8);
    const Value nested = file.metadata().at("nested");
    CHECK((nested.kind() == ValueKind::list && nested.size() == 2 && !nested.dtype()));
    CHECK(nested[0][0].text() == with_nul);
    CHECK(holds(nested[1].tensor(), {3, 4, 5}));
    CHECK(failure([&] { nested[2]; }) == Status::index);

    CHECK(failure([&] { save(path, {{with_nul, x}}); }) == Status::argument);
    CHECK(failure([&] { save(path, {}, {{"k", 1}}, Format::safetensors); }) == Status::dtype);
    save_npy(path, x[0]);
    CHECK(File(path).format() == Format::npy);
    CHECK(holds(File(path).tensor(), {0, 1, 2}));
    std::filesystem::remove(path);
}

TEST_CASE("a file is mapped only on request") {
    const std::string path = "mapped.npy";
    save_npy(path, zeros({1 << 18}));
    const size_t before = Backend().memory().in_use;
    FileOptions options;
    options.map = true;
    const Tensor mapped = File(path, options).tensor();
    CHECK(Backend().memory().in_use == before);
    const Tensor copied = File(path).tensor();
    CHECK(Backend().memory().in_use >= before + copied.nbytes());
    options.copy = true;
    CHECK(failure([&] { File(path, options).names(); }) == Status::argument);
    std::filesystem::remove(path);
}

TEST_CASE("DLPack") {
    const size_t before = Backend().memory().in_use;
    {
        const Tensor x = zeros({2});
        const Tensor shared = from_dlpack(to_dlpack(x));
        shared[1] = 5;
        CHECK(holds(x, {0, 5}));
        CHECK(from_dlpack(to_dlpack(x, {0, true})).is_read_only());
        CHECK(failure([&] { from_dlpack(to_dlpack(x), {3}); }) == Status::argument);
        from_dlpack_unversioned(to_dlpack_unversioned(x))[0] = 3;
        CHECK(holds(x, {3, 5}));
        CHECK(failure([&] { to_dlpack_unversioned(x, {0, true}); }) == Status::argument);
        CHECK(failure([&] { from_dlpack_unversioned(to_dlpack_unversioned(x), {3}); }) ==
              Status::argument);
        CHECK(dlpack_device(Backend()).type == 1);
    }
    CHECK(Backend().memory().in_use == before);
}
