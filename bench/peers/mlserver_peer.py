"""A model that does nothing, so that MLServer's own cost is all there is."""

from mlserver import MLModel
from mlserver.types import InferenceRequest, InferenceResponse


class Empty(MLModel):
    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        return InferenceResponse(model_name=self.name, outputs=[])
