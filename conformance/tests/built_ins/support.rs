use bytemuck::Pod;
use ochre_conformance::{Program, Rig};

pub const PRELUDE: &str = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n";

/// One program that evaluates expressions of `x` and `y`, each in a kernel of its own.
pub struct Expressions {
    rig: Rig,
    program: Program,
}

impl Expressions {
    pub fn new<'a>(
        input: &str,
        output: &str,
        expressions: impl Iterator<Item = &'a str>,
        options: &str,
    ) -> Self {
        let kernel = |(number, expression)| {
            format!(
                "kernel void k{number}(global {output} *out, global {input} *pairs) {{
                     size_t i = get_global_id(0);
                     {input} x = pairs[2 * i], y = pairs[2 * i + 1];
                     out[i] = {expression};
                 }}\n"
            )
        };
        let rig = Rig::default();
        let program = rig.program(
            String::from(PRELUDE) + &expressions.enumerate().map(kernel).collect::<String>(),
            options,
        );
        Self { rig, program }
    }

    pub fn evaluate<I: Pod, O: Pod>(&self, number: usize, pairs: &[[I; 2]]) -> Vec<O> {
        let out = self.rig.zeros::<O>(pairs.len());
        let input = self.rig.upload(pairs);
        self.rig.launch(
            &self.program.kernel(&format!("k{number}")).unwrap(),
            &[&out, &input],
            pairs.len(),
        );
        self.rig.download(&out)
    }
}

pub fn all_pairs<T: Copy>(values: &[T]) -> Vec<[T; 2]> {
    values.iter().flat_map(|&x| values.iter().map(move |&y| [x, y])).collect()
}
