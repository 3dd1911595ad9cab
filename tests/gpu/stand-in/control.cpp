#include "control.hpp"

#include <algorithm>
#include <cfenv>
#include <map>
#include <xmmintrin.h>

#include "status.hpp"

namespace stand_in {
namespace {

std::map<std::string, Number *> settings(Control &it) {
    return {{"devices", &it.devices},
            {"memory", &it.memory},
            {"compute_units", &it.compute_units},
            {"runtime_version", &it.runtime_version},
            {"shared_bytes", &it.shared_bytes},
            {"faulted", &it.faulted}};
}

std::map<std::string, Calls *> calls(Control &it) {
    return {{"allocations", &it.allocations},
            {"host_allocations", &it.host_allocations},
            {"uploads", &it.uploads},
            {"downloads", &it.downloads},
            {"device_copies", &it.device_copies},
            {"fills", &it.fills},
            {"launches", &it.launches},
            {"compiles", &it.compiles},
            {"loads", &it.loads},
            {"graph_nodes", &it.graph_nodes},
            {"instantiations", &it.instantiations},
            {"graph_launches", &it.graph_launches}};
}

std::map<std::string, Number *> readings(Control &it) {
    auto all = settings(it);
    all.insert({{"live_allocations", &it.live_allocations},
                {"live_bytes", &it.live_bytes},
                {"live_host_bytes", &it.live_host_bytes},
                {"live_events", &it.live_events},
                {"live_graphs", &it.live_graphs},
                {"uploaded_bytes", &it.uploaded_bytes},
                {"downloaded_bytes", &it.downloaded_bytes},
                {"waits", &it.waits}});
    for (const auto &[name, kind] : calls(it)) {
        all[name] = &kind->made;
    }
    return all;
}

template <class T>
T &named(const std::map<std::string, T *> &all, const char *name) {
    const auto found = all.find(name);
    if (found == all.end()) {
        die(std::string("nothing is called ") + name);
    }
    return *found->second;
}

const char *variable(std::string name) {
    std::transform(name.begin(), name.end(), name.begin(), ::toupper);
    return std::getenv(("TENON_STAND_IN_" + name).c_str());
}

/// What a block can opt in to, by compute capability.
int shared_kib(int capability) {
    const std::map<int, int> from = {{0, 48},   {70, 96}, {75, 64},  {80, 163}, {86, 99},
                                     {87, 163}, {88, 99}, {90, 227}, {120, 99}};
    return std::prev(from.upper_bound(capability))->second;
}

Control *from_environment() {
    auto *it = new Control;
    const char *architecture = variable("architecture");
    it->architecture = architecture != nullptr ? architecture : "gfx90a";
    it->runtime_version = it->is_nvidia() ? 13000 : 70000000;
    it->shared_bytes = (it->is_nvidia() ? shared_kib(std::stoi(it->architecture.substr(3))) : 64)
                       << 10;
    for (const auto &[name, number] : settings(*it)) {
        if (const char *value = variable(name)) {
            *number = std::stoll(value);
        }
    }
    return it;
}

} // namespace

bool Calls::fails() {
    made++;
    if (to_fail <= 0 || to_pass-- > 0) {
        return false;
    }
    to_fail--;
    return true;
}

Control &control() {
    static Control *const it = from_environment();
    return *it;
}

void require_masked_traps(const char *call) {
    if (fegetexcept() != 0 || (_mm_getcsr() & _MM_MASK_MASK) != _MM_MASK_MASK) {
        die(std::string(call) + " was called with float traps unmasked");
    }
}

EXPORT int64_t stand_in_get(const char *name) { return named(readings(control()), name); }

EXPORT void stand_in_set(const char *name, int64_t value) {
    named(settings(control()), name) = value;
}

/// Of the coming calls of this kind, `to_pass` succeed and then `to_fail` fail.
EXPORT void stand_in_fail(const char *kind, int64_t to_pass, int64_t to_fail) {
    Calls &it = named(calls(control()), kind);
    it.to_pass = to_pass;
    it.to_fail = to_fail;
}

} // namespace stand_in
