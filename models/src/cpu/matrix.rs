//! A row-major matrix and its product.

#[derive(Debug, Clone, PartialEq)]
pub struct Matrix {
    cols: usize,
    values: Vec<f32>,
}

impl Matrix {
    pub fn new(cols: usize, values: Vec<f32>) -> Self {
        assert!(cols > 0 && values.len().is_multiple_of(cols));
        Self { cols, values }
    }

    pub fn zeros(rows: usize, cols: usize) -> Self {
        Self::new(cols, vec![0.0; rows * cols])
    }

    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.values.len() / self.cols
    }

    #[inline(always)]
    pub fn cols(&self) -> usize {
        self.cols
    }

    #[inline(always)]
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    #[inline(always)]
    pub fn values_mut(&mut self) -> &mut [f32] {
        &mut self.values
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.cols..][..self.cols]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        &mut self.values[row * self.cols..][..self.cols]
    }

    pub fn resized(mut self, rows: usize) -> Self {
        self.values.resize(rows * self.cols, 0.0);
        self
    }

    pub fn transposed(&self) -> Self {
        // Bands of rows keep the strided writes within the first-level cache.
        const BAND: usize = 16;
        let mut result = Self::zeros(self.cols, self.rows());
        for (index, band) in self.values.chunks(BAND * self.cols).enumerate() {
            for col in 0..self.cols {
                let target = &mut result.row_mut(col)[index * BAND..];
                for (out, row) in target.iter_mut().zip(band.chunks_exact(self.cols)) {
                    *out = row[col];
                }
            }
        }
        result
    }

    pub fn view(&self) -> View<'_> {
        self.sliding_rows(1)
    }

    /// The matrix whose row t is rows t .. t + `width` of this one, side by side.
    pub fn sliding_rows(&self, width: usize) -> View<'_> {
        assert!((1..=self.rows()).contains(&width));
        let shape = [self.rows() + 1 - width, self.cols * width];
        View { values: &self.values, shape, strides: [self.cols as isize, 1] }
    }
}

/// A strided window on a [`Matrix`], whose every element lies within `values`.
#[derive(Clone, Copy)]
pub struct View<'a> {
    values: &'a [f32],
    shape: [usize; 2],
    strides: [isize; 2],
}

impl View<'_> {
    pub fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }

    pub fn times(self, other: View) -> Matrix {
        let ([rows, depth], cols) = (self.shape, other.shape[1]);
        assert_eq!(depth, other.shape[0]);
        let mut values = Vec::<f32>::with_capacity(rows * cols);
        // SAFETY: both views lie within their slices, and with `read_dst` false gemm writes all
        // rows × cols elements of the destination without reading any.
        #[rustfmt::skip]
        unsafe {
            gemm::gemm(
                rows, cols, depth,
                values.as_mut_ptr(), 1, cols as isize, false,
                self.values.as_ptr(), self.strides[1], self.strides[0],
                other.values.as_ptr(), other.strides[1], other.strides[0],
                0.0, 1.0, false, false, false, gemm::Parallelism::None,
            );
            values.set_len(rows * cols);
        };
        Matrix::new(cols, values)
    }
}
