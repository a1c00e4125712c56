//! Reading, writing and querying images.

use spirv::{Dim, Op};

use super::BuiltinArgument;
use crate::Result;
use crate::body::Operation;
use crate::module::Translator;
use crate::types::{ImageType, Type, TypeKind, Value, list};
use crate::words::Operands;

/// The first of OpenCL's channel orders and of its channel types. SPIR-V numbers both from 0.
const CL_R: u32 = 0x10b0;
const CL_SNORM_INT8: u32 = 0x10d0;
/// The three signed integer types start here.
const CL_SIGNED_INT8: u32 = 0x10d7;

fn image_of(value: &Value) -> Result<ImageType> {
    let TypeKind::Image(image) = value.ty.kind() else {
        refuse!("an image is needed, not {}", value.ty)
    };
    Ok(*image)
}

impl Translator<'_> {
    pub fn image_operation(
        &mut self,
        Operation { op, ty, mut operands, .. }: Operation,
    ) -> Result<Value> {
        let [first] = self.take(&mut operands)?;
        match op {
            Op::SampledImage => {
                let [sampler] = self.take(&mut operands)?;
                Ok(self.construct(&ty, &[first, sampler]))
            }
            Op::Image => Ok(self.unpack(&first)?[0].clone()),
            Op::ImageRead | Op::ImageSampleExplicitLod => {
                let mut arguments =
                    if op == Op::ImageRead { vec![first] } else { self.unpack(&first)?.into() };
                let [coordinate] = self.take(&mut operands)?;
                arguments.push(self.fit_coordinate(&arguments[0], &coordinate)?);
                // Only a depth image is read as a scalar in OpenCL C.
                let texel = ty.with_lanes(if image_of(&arguments[0])?.is_depth { 1 } else { 4 });
                let color = self.access_image("read_image", &texel, &texel, &arguments)?;
                if texel.lanes() == ty.lanes() {
                    return Ok(color);
                }
                let red = self.parts(&color, 1)?;
                Ok(self.construct(&ty, &red))
            }
            Op::ImageQueryFormat => {
                self.query_enumerant("get_image_channel_data_type", CL_SNORM_INT8, &first, &ty)
            }
            Op::ImageQueryOrder => {
                self.query_enumerant("get_image_channel_order", CL_R, &first, &ty)
            }
            Op::ImageQuerySize | Op::ImageQuerySizeLod => {
                let image = image_of(&first)?;
                let extents =
                    [("get_image_width", 32), ("get_image_height", 32), ("get_image_depth", 32)];
                let layers = image.is_array.then_some(("get_image_array_size", 64));
                let mut sizes = Vec::new();
                for (name, bits) in extents.into_iter().take(dimensions(image)).chain(layers) {
                    let size = self.call_builtin(
                        name,
                        &Type::int(bits),
                        &[BuiltinArgument::new(&first, true)],
                    )?;
                    sizes.push(self.resize(&size, ty.scalar(), false)?);
                }
                Ok(self.construct(&ty, &sizes))
            }
            _ => refuse!("the device has no such image instruction"),
        }
    }

    pub fn write_image(&mut self, mut operands: Operands) -> Result<()> {
        let [image, coordinate, texel] = self.take(&mut operands)?;
        let (coordinate, texel_type) =
            (self.fit_coordinate(&image, &coordinate)?, texel.ty.clone());
        self.access_image(
            "write_image",
            &texel_type,
            &Type::new(TypeKind::Void),
            &[image, coordinate, texel],
        )?;
        Ok(())
    }

    /// The image and the sampler of a sampled image.
    fn unpack(&mut self, pair: &Value) -> Result<[Value; 2]> {
        let TypeKind::SampledImage(image) = pair.ty.kind() else {
            refuse!("a sampled image is needed, not {}", pair.ty)
        };
        Ok([(image, 0), (&Type::new(TypeKind::Sampler), 1)]
            .map(|(ty, index)| self.emit(ty, format!("extractvalue {pair}, {index}"))))
    }

    /// SPIR-V allows a coordinate of any length that is enough, and OpenCL C wants one, two or four
    /// numbers.
    fn fit_coordinate(&mut self, image: &Value, coordinate: &Value) -> Result<Value> {
        let image = image_of(image)?;
        let needed = dimensions(image) as u32 + u32::from(image.is_array);
        if coordinate.ty.lanes() == needed.next_power_of_two() {
            return Ok(coordinate.clone());
        }
        let parts = self.parts(coordinate, needed)?;
        Ok(self.construct(&coordinate.ty.with_lanes(needed.next_power_of_two()), &parts))
    }

    fn query_enumerant(
        &mut self,
        name: &str,
        base: u32,
        image: &Value,
        ty: &Type,
    ) -> Result<Value> {
        let int = Type::int(32);
        let constant = self.call_builtin(name, &int, &[BuiltinArgument::new(image, true)])?;
        let number = self.emit(&int, format!("sub {constant}, {base}"));
        self.resize(&number, ty, false)
    }

    fn access_image(
        &mut self,
        stem: &str,
        texel: &Type,
        result: &Type,
        values: &[Value],
    ) -> Result<Value> {
        if texel.is_float() {
            let arguments: Vec<_> =
                values.iter().map(|value| BuiltinArgument::new(value, true)).collect();
            return self.call_builtin(
                &format!("{stem}{}", if texel.bits()? == 16 { 'h' } else { 'f' }),
                result,
                &arguments,
            );
        }
        // SPIR-V's integers have no sign, so the image's format decides at run time which function
        // to call. That takes a branch. Each block of SPIR-V must stay one block of IR, so the
        // branch goes in a function of its own.
        let caller = std::mem::take(&mut self.body);
        let parameters: Vec<_> = values
            .iter()
            .zip(0..)
            .map(|(value, index)| value.ty.constant(format!("%p{index}")))
            .collect();
        let format = self.query_enumerant(
            "get_image_channel_data_type",
            CL_SIGNED_INT8,
            &parameters[0],
            &Type::int(32),
        )?;
        let is_signed = self.emit(&Type::new(TypeKind::Bool), format!("icmp ult {format}, 3"));
        self.statement(format!("br {is_signed}, label %i, label %ui"));
        for suffix in ["i", "ui"] {
            self.statement(format!("{suffix}:"));
            let is_texel = |index| result.is_void() && index == 2;
            let each = parameters.iter().enumerate();
            let arguments: Vec<_> = each
                .map(|(index, value)| {
                    BuiltinArgument::new(value, suffix == "i" || !is_texel(index))
                })
                .collect();
            let color = self.call_builtin(&format!("{stem}{suffix}"), result, &arguments)?;
            self.statement(if result.is_void() {
                "ret void".into()
            } else {
                format!("ret {color}")
            });
        }
        let (name, body) = (format!("@spirv.{stem}.{}", self.fresh_number()), self.finish_body()?);
        self.declare(format!(
            "define internal {result} {name}({}) alwaysinline {{\n{body}}}",
            list(parameters)
        ));
        self.body = caller;
        Ok(self.emit(result, format!("call {result} {name}({})", list(values))))
    }
}

fn dimensions(image: ImageType) -> usize {
    match image.dim {
        Dim::Dim3D => 3,
        Dim::Dim2D => 2,
        _ => 1,
    }
}
