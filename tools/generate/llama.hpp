// The forward pass of a Llama, with a cache of keys and values.
#pragma once

#include "kv_cache.hpp"
#include "pace.hpp"
#include "parameters.hpp"

namespace generate {

/// Throws unless the model can take `tokens` after `length` earlier ones.
void check_tokens(const Config &config, const std::vector<int32_t> &tokens, int64_t length);

class Llama {
public:
    /// The weights' `dtype` is as in `load_parameters`.
    Llama(Config config, Weights weights, std::optional<tenon::DType> dtype);

    /// Appends `tokens` to the text, and returns the logits of the token that follows.
    tenon::Tensor feed(const std::vector<int32_t> &tokens);

    /// Feeds `tokens`, and returns the likeliest next one. If its logit is not finite, this throws
    /// and says where the numbers first went wrong.
    int32_t predict(const std::vector<int32_t> &tokens);

    /// How many tokens have been fed.
    int64_t length() const { return length_; }

private:
    void reserve(int64_t length);
    void watch(const tenon::Tensor &x, const char *part, std::optional<size_t> layer = {}) const;
    tenon::Tensor decode(const tenon::Tensor &token);
    tenon::Tensor run_layers(const tenon::Tensor &tokens, const Place &place);
    tenon::Tensor logits_after(const tenon::Tensor &x) const;
    tenon::Tensor normalized(const tenon::Tensor &x, const tenon::Tensor &weight) const;
    tenon::Tensor attend(const Layer &layer, KvCache &cache, const tenon::Tensor &x,
                         const Place &place) const;
    tenon::Tensor mlp(const Layer &layer, const tenon::Tensor &x) const;

    Config config_;
    tenon::Backend backend_;
    Parameters parameters_;
    Pace pace_;
    tenon::RopeOptions rope_;
    std::vector<KvCache> caches_;
    /// The step for one token at any position. It holds the caches, so each capacity has its own.
    std::optional<tenon::Graph> step_;
    int64_t length_ = 0, capacity_ = 0;
    /// Set only to repeat a step that went wrong.
    bool is_watching_ = false;
};

} // namespace generate
