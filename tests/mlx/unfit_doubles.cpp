// Test doubles of what libtenon must refuse to load. CMake builds each by defining its name.
#include "table.h"

#if defined(OTHER_MLX)
// Preloaded, this answers in place of MLX.
namespace mlx::core {
const char *version() { return "0.1.2.dev20230101+abc"; }
} // namespace mlx::core

#elif defined(OTHER_ABI)
// What a plugin looks like to the loader once a new MLX has changed a signature.
namespace mlx::core {
const tenon_mlx_table *gone_in_this_release();
}
const tenon_mlx_table *tenon_mlx_plugin() { return mlx::core::gone_in_this_release(); }

#else
const tenon_mlx_table *tenon_mlx_plugin() {
    static tenon_mlx_table table{};
    table.version = TENON_MLX_TABLE_VERSION + 1;
    return &table;
}
#endif
