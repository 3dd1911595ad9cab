//! Graphs, with `Result` for statuses and `Drop` for the handle.

use tenon::ffi;

use super::abi::{Result, Tensor, listed_text};

#[derive(Debug)]
pub struct Graph(pub u64);

fn handles(tensors: &[&Tensor]) -> Vec<u64> {
    tensors.iter().map(|x| x.0).collect()
}

impl Drop for Graph {
    fn drop(&mut self) {
        let freed = call!(tenon_graph_free(self.0));
        assert!(freed.is_ok() || std::thread::panicking(), "{freed:?}");
    }
}

impl Graph {
    pub fn begin(inputs: &[&Tensor], flags: u64) -> Result<Self> {
        let options = ffi::tenon_graph_options { flags, ..sized!(tenon_graph_options) };
        ask!(tenon_graph_begin(handles(inputs).as_ptr(), inputs.len(), &options)).map(Self)
    }

    pub fn end(&self, outputs: &[&Tensor]) -> Result<()> {
        call!(tenon_graph_end(self.0, handles(outputs).as_ptr(), outputs.len()))
    }

    pub fn record(inputs: &[&Tensor], body: impl FnOnce() -> Vec<Tensor>) -> Self {
        let graph = Self::begin(inputs, 0).unwrap();
        graph.end(&body().iter().collect::<Vec<_>>()).unwrap();
        graph
    }

    /// Gives a new handle for each output, also for one that went into a tensor.
    pub fn run_into(&self, inputs: &[&Tensor], into: &[Option<&Tensor>]) -> Result<Vec<Tensor>> {
        let given: Vec<_> = into.iter().map(|it| it.map_or(ffi::TENON_NEW, |x| x.0)).collect();
        let (inputs, mut outputs) = (handles(inputs), given.clone());
        let (list, count) = (outputs.as_mut_ptr(), outputs.len());
        call!(tenon_graph_run(self.0, inputs.as_ptr(), inputs.len(), list, count))
            .inspect_err(|_| assert_eq!(outputs, given, "a failed run wrote its outputs"))?;
        let own = |(given, output)| {
            assert!(given == ffi::TENON_NEW || given == output);
            if given == ffi::TENON_NEW { Ok(Tensor(output)) } else { make!(tenon_view(given)) }
        };
        given.into_iter().zip(outputs).map(own).collect()
    }

    /// For a graph with one output.
    pub fn run(&self, inputs: &[&Tensor]) -> Result<Tensor> {
        self.run_into(inputs, &[None]).map(|mut outputs| outputs.remove(0))
    }

    pub fn summary(&self) -> String {
        listed_text(&|text, room, size| call!(tenon_graph_summary(self.0, text.cast(), room, size)))
    }

    pub fn picture(&self) -> String {
        listed_text(&|text, room, size| call!(tenon_graph_picture(self.0, text.cast(), room, size)))
    }
}
